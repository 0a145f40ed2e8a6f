"""The tasks in which a rule can learn."""

from qqw_bayes.models.tasks.bandit import BanditTask
from qqw_bayes.models.tasks.base import RuleTask
from qqw_bayes.models.tasks.report import ReportTask
from qqw_bayes.models.tasks.two_step import TwoStepTask

TASKS: dict[str, RuleTask] = {
    "report": ReportTask(),
    "bandit": BanditTask(),
    "two_step": TwoStepTask(),
}

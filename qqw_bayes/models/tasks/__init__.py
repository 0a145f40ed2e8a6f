"""The tasks in which a rule can learn."""

from collections.abc import Collection

from qqw_bayes.errors import QqwError
from qqw_bayes.models.specification import Specification
from qqw_bayes.models.tasks.bandit import BanditTask
from qqw_bayes.models.tasks.base import RuleTask
from qqw_bayes.models.tasks.report import ReportTask
from qqw_bayes.models.tasks.two_step import TwoStepTask

TASKS: dict[str, RuleTask] = {
    "report": ReportTask(),
    "bandit": BanditTask(),
    "two_step": TwoStepTask(),
}


def refuse_foreign_settings(model: Specification, own: Collection[str]) -> None:
    """Refuse a setting that only some other task takes."""
    for name, task in TASKS.items():
        for setting in task.SETTINGS:
            if model.settings[setting] is not None and setting not in own:
                raise QqwError(f"{setting} belongs to the {name} task, not to {model.task}.")

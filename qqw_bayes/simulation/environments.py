"""The experiments that simulated subjects take part in."""

from qqw_bayes.models.tasks import TASKS
from qqw_bayes.models.tasks.bandit.environment import Bandit
from qqw_bayes.models.tasks.report.environment import Reports
from qqw_bayes.models.tasks.two_step.environment import TwoStep

__all__ = ["SHORTHANDS", "Bandit", "Reports", "TwoStep"]

# The first of each task is its default.
SHORTHANDS = {name: task.ENVIRONMENTS for name, task in TASKS.items()}

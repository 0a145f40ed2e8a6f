"""What fitting and simulation ask of every model, whether a rule in a task or a whole program."""

from abc import abstractmethod
from typing import Any, Self

from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import require_known
from qqw_bayes.models.specification import Specification
from qqw_bayes.models.stan_code import group_code, subject_code
from qqw_bayes.models.tasks.base import Task
from qqw_bayes.models.tasks.environment import Environment, Schedule


class AbstractModel(Specification):
    """A specification that can meet a table, or an environment."""

    @abstractmethod
    def read(self, source: Any, **options: Any) -> Trials:
        """Read a table for this model."""

    @abstractmethod
    def replace(self, **settings: Any) -> AbstractModel:
        """The same model with some settings changed."""

    @abstractmethod
    def settled_for(self, trials: Trials) -> AbstractModel:
        """The same model, with the defaults and data that this table tells."""

    @abstractmethod
    def recipe(self, trials: Trials | None) -> Any:
        """What makes the program of the likelihood."""

    @abstractmethod
    def task_for(self, trials: Trials, findings: Any = None) -> Task:
        """What prepares these trials, simulates them and checks them."""

    @abstractmethod
    def only_starts(self, name: str) -> bool:
        """Whether a parameter acts on nothing but the first trial of each sequence."""

    @abstractmethod
    def usual_environment(self) -> Environment:
        """The experiment that `simulate` runs by default."""

    def planned(self, schedule: Schedule) -> Schedule:
        """An environment's trials, with the columns and codes that the model takes."""
        return schedule

    def require_priors(self) -> None:
        """Refuse to use priors that are not the model's own."""

    def taking(self, values: Any) -> tuple[Self, Any]:
        """The model and some values of its parameters, under the same names."""
        return self, values

    def stan_code(self, pooling: str = "hierarchical", trials: Trials | None = None) -> str:
        """The model as a Stan program, which CmdStan runs as it is.

        Parameters
        ----------
        pooling : {"hierarchical", "none"}
            The program for a group, or the plain one for a single subject.
        trials : Trials, optional
            The table to be fitted. Without it, the program suits a plain table of 0s and 1s.

        Examples
        --------
        >>> from qqw_bayes import Model
        >>> "return a * goal - b * square(value);" in Model("qqw").stan_code("none")
        True
        """
        require_known("pooling", pooling, ["hierarchical", "none"])
        model = self.settled_for(trials) if trials and not self.is_settled else self
        if pooling == "none":
            return subject_code(model, trials, model.recipe(trials))
        return group_code(model.recipe(trials), correlated=model.correlated)

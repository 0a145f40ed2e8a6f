"""How a verdict on models is shown in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from textwrap import fill

import pandas as pd

from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.notebook import notebook_view


class Verdict(ABC):
    """A conclusion, a short table, cautions and notes."""

    fits: dict[str, Fit]

    @property
    @abstractmethod
    def conclusion(self) -> str: ...

    @property
    @abstractmethod
    def cautions(self) -> list[str]: ...

    @property
    @abstractmethod
    def notes(self) -> list[str]: ...

    @abstractmethod
    def overview(self) -> pd.DataFrame: ...

    @property
    def best(self) -> str:
        """The label of the model that ranks first, however small its lead."""
        return next(iter(self.fits))

    @property
    def converged(self) -> bool:
        """Whether every fit has converged."""
        return all(fit.converged for fit in self.fits.values())

    def _tables(self) -> list[str | pd.DataFrame]:
        """The tables to show, each after its heading if it needs one."""
        return [self.overview()]

    def _body(self) -> list[str | pd.DataFrame]:
        return [*self._tables(), *(f"Caution: {text}" for text in self.cautions)]

    def __repr__(self) -> str:
        parts = [self.conclusion, *self._body(), " ".join(self.notes)]
        return "\n\n".join(fill(x, 100) if isinstance(x, str) else x.to_string() for x in parts)

    def _repr_html_(self) -> str:
        alarms = [] if self.converged else ["Do not rely on this ranking."]
        return notebook_view(self.conclusion, self._body(), alarms, [" ".join(self.notes)])

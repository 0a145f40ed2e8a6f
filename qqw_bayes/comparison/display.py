"""How a verdict on models is shown in a terminal and in a notebook."""

from abc import abstractmethod

import pandas as pd

from qqw_bayes.inference.display import Block, Shown, table, texts
from qqw_bayes.inference.fit import Fit


class Verdict(Shown):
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

    def _tables(self) -> list[Block]:
        return [table(self.overview())]

    def _blocks(self) -> list[Block]:
        return [
            Block("lead" if self.converged else "alarm", self.conclusion),
            *self._tables(),
            *texts("caution", self.cautions),
            Block("note", " ".join(self.notes)),
        ]

"""Where each row of a table came from, so that a message can point at it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Origin:
    """The arrays have an entry for each row of the input, whether or not it is a trial.

    Attributes
    ----------
    labels : Index
        The label that pandas gives the row.
    file, row : arrays of int
        The place of its file in `files`, and its row number as a spreadsheet shows it.
    files : tuple of str
        Empty for a DataFrame.
    """

    labels: pd.Index
    file: np.ndarray
    row: np.ndarray
    files: tuple[str, ...] = ()

    def place(self, position: int) -> str:
        if not self.files:
            return f"DataFrame, row {position} (counting from 0)"
        return f"{self.files[self.file[position]]}, row {self.row[position]}"

"""The codes that mark a missing value: those that a user declares, and those that look like one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from qqw_bayes.data.columns import name_key
from qqw_bayes.data.sheet import as_text

MISS = re.compile(
    r"miss(ed|ing)?|time(d)?out|too(slow|late)|slow|late|no(resp(onse)?|answer|choice|key)|nr"
    r"|omit(ted)?|omission|skip(ped)?|invalid|error|\?*|\[\]|#.+|99+"
)
_NINES = re.compile(r"-?(9+|8{3,}|7{3,})")


class MissingCodes:
    """Codes for every column (``-1``) and codes for one (``"choice=-1"``).

    `names` has the user's column for each standard name. A code may be given under either.
    """

    def __init__(self, missing: object, names: Mapping[str, str]) -> None:
        if isinstance(missing, str) or not isinstance(missing, Iterable):
            missing = [] if missing is None else [missing]
        standard = {name_key(yours): name for name, yours in names.items()}
        standard |= {name_key(name): name for name in names}
        self.general: list[str] = []
        self._specific: dict[str, list[str]] = defaultdict(list)
        for code in map(as_text, missing):
            name, _, value = code.rpartition("=")
            if name and value:
                self._specific[name_key(standard.get(name_key(name), name))].append(value.strip())
            else:
                self.general.append(code)

    def only(self, name: str) -> list[str]:
        """The codes that were declared for this column alone."""
        return self._specific[name_key(name)]

    def of(self, name: str) -> list[str]:
        return self.general + self.only(name)


def looks_missed(label: str) -> bool:
    """Whether a label among choices or stimuli is a usual code for none."""
    return bool(MISS.fullmatch(name_key(label)) or re.fullmatch(r"-\d+", label))


def is_nines(number: float) -> bool:
    return bool(_NINES.fullmatch(f"{number:.15g}"))


def is_far_nines(number: float, amounts: np.ndarray) -> bool:
    """Whether a number such as 999 lies far outside the other amounts."""
    others = distinct(amounts[amounts != number])
    if not (is_nines(number) and (len(others) > 1 or abs(number) > 9)):
        return False
    rest = np.abs(others[np.abs(others) < abs(number)])
    return bool(abs(number) > 3 * rest.max(initial=0))


def distinct(amounts: np.ndarray) -> np.ndarray:
    return np.unique(amounts[~np.isnan(amounts)])

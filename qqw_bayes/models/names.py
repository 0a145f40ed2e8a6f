"""The names of coefficients and effects, such as ``w[stake=5]`` and ``w:stake``."""

import re


def storable(name: str) -> str:
    """NetCDF, which stores fits, reserves the slash."""
    return str(name).replace("/", "\N{DIVISION SLASH}")


def owner_of(name: object) -> str:
    """The parameter behind a coefficient or an effect, such as ``w[stake=5]`` or ``w:stake``."""
    return without_level(str(name)).partition(":")[0]


def without_level(name: str) -> str:
    """A coefficient's name without any level of ``by``. An element such as ``eta[1]`` stays."""
    return re.split(r"\[(?![\d,]+\])", name)[0]

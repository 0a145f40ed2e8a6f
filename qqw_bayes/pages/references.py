"""The works that a methods text may cite."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from qqw_bayes.data.datasets import available

_AUTHORS_AND_YEAR = re.compile(r"(.+?) \((\d{4})\)")


def _key(reference: str) -> str:
    """How a text cites it: "Chopin, 2002", "Ito & Doya, 2009" or "Daw et al., 2011"."""
    found = _AUTHORS_AND_YEAR.match(reference)
    assert found
    first, more, _ = found[1].partition(",")
    return f"{first}{' et al.' * bool(more)}, {found[2]}"


@cache
def _known() -> dict[str, str]:
    listed = (files(__package__) / "references.txt").read_text(encoding="utf-8").splitlines()
    return {_key(reference): reference for reference in (*listed, *available()["citation"])}


def citing(notes: Iterable[str]) -> list[str]:
    """How a text cites the works whose full references some notes give."""
    return [key for note in notes for key, full in _known().items() if full in note]


def cited_in(text: str) -> list[str]:
    """The full references of the works that a text cites, in alphabetical order."""
    return sorted((full for key, full in _known().items() if key in text), key=str.casefold)

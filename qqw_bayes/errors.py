"""The errors and warnings that are written for users."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral


class QqwError(ValueError):
    """A problem that the user can fix. The message names the place, the cause and the way out."""


class ConvergenceWarning(UserWarning):
    """A fit ended with diagnostics that do not pass."""


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise QqwError(f"{name} must be a whole number, {least} or more; got {value!r}.")


def require_known(kind: str, name: object, known: Iterable[str], place: str = "") -> None:
    """Refuse a name that is not among the known ones, and list them."""
    listed = list(known)
    if name not in listed:
        close = get_close_matches(str(name), listed, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise QqwError(
            f"There is no {kind} {name!r}{place}.{hint} Choose from: {', '.join(listed)}."
        )

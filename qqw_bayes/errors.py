"""The errors and warnings that are written for users."""

from numbers import Integral


class QqwError(ValueError):
    """A problem that the user can fix. The message names the place, the cause and the way out."""


class ConvergenceWarning(UserWarning):
    """A fit ended with diagnostics that do not pass."""


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise QqwError(f"{name} must be a whole number, {least} or more; got {value!r}.")

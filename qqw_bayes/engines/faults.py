"""How running one subject's program can fail, compiled or interpreted."""

from qqw_bayes.errors import QqwError
from qqw_bayes.language import tree as t

# One subject's run may take this many loop steps, and as many more for each of its trials.
STEPS_AT_LEAST, STEPS_PER_TRIAL = 1_000_000, 20_000
TOO_MANY_STEPS = (
    "the loops take more than {:,} steps for one subject, which is the limit "
    f"({STEPS_PER_TRIAL:,} for each trial and {STEPS_AT_LEAST:,} more). Check that each loop ends"
)


def fatal(call: t.Call) -> str:
    said = "".join(x.quoted[1:-1] if isinstance(x, t.Text) else "..." for x in call.arguments)
    return f"fatal_error says '{said}'"


def _placed(code: str, line: int, cause: str) -> str:
    statement = "".join(code.split("\n")[line - 1 : line]).strip()[:200]
    place = f"line {line} of the program" if line else "a line of the program"
    return f"{place} ({statement}): {cause}" if statement else f"{place}: {cause}"


class _ProgramError(QqwError):
    """The `line` is of the code that was run, or 0 if unknown. The `cause` names no place."""

    code, line, cause = "", 0, ""


class CannotCompileError(_ProgramError):
    """Valid Stan that an engine cannot run."""

    @classmethod
    def at(cls, code: str, line: int, cause: str) -> CannotCompileError:
        error = cls(f"L{_placed(code, line, cause)[1:]}." if line else f"The program: {cause}.")
        error.line, error.cause = line, cause
        return error


class KernelFaultError(_ProgramError):
    """A bad index or size, with the subject's position and its trial from 1, or else 0.

    It is `unset` if a variable was read before it was set.
    """

    subject, trial, unset = 0, 0, False

    @classmethod
    def at(cls, code: str, line: int, cause: str, subject: int, trial: int) -> KernelFaultError:
        error = cls(_placed(code, line, cause))
        error.code = code
        error.line, error.cause, error.subject, error.trial = line, cause, subject, trial
        return error

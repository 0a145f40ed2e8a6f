"""The ``qqw`` command. Nothing slow is imported until Ctrl-C can be answered."""

import atexit
import gc
from collections.abc import Sequence

from qqw_bayes.cli.interrupts import answering_ctrl_c


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 1 after an error, 2 after wrong usage, and 130 after Ctrl-C."""
    # Imports make a million objects that never become garbage. Searching them, as they come and
    # again at exit, would take a fifth of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    with answering_ctrl_c():
        from qqw_bayes.cli.commands import run

        run(arguments)

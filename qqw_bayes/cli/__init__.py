"""The ``qqw`` command. Nothing slow is imported until Ctrl-C can be answered."""

from collections.abc import Sequence

from qqw_bayes.cli.interrupts import answering_ctrl_c


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 1 after an error, 2 after wrong usage, and 130 after Ctrl-C."""
    with answering_ctrl_c():
        from qqw_bayes.cli.commands import run

        run(arguments)

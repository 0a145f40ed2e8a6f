"""End a command after Ctrl-C with one line, wherever the interruption lands."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from qqw_bayes.cli.messages import say

_INTERRUPTED = 128 + signal.SIGINT


@contextmanager
def answering_ctrl_c() -> Iterator[None]:
    """Exit with 130 after Ctrl-C, even if an import turned it into another error or dropped it."""
    pressed = False
    usual_hook = sys.unraisablehook

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    def repeat_if_dropped(dropped: sys.UnraisableHookArgs) -> None:
        """Python drops what is raised in a finaliser, and every import runs some."""
        if dropped.exc_type is KeyboardInterrupt:
            from threading import Timer

            Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        else:
            usual_hook(dropped)

    # A job that was started in the background ignores Ctrl-C, and should go on doing so.
    usual_handler = signal.getsignal(signal.SIGINT)
    try:
        if usual_handler is signal.default_int_handler:
            signal.signal(signal.SIGINT, interrupt)
        sys.unraisablehook = repeat_if_dropped
        yield
    except BaseException as error:
        code = error.code if isinstance(error, SystemExit) else 1
        if not (isinstance(error, KeyboardInterrupt) or code == _INTERRUPTED or (pressed and code)):
            raise
        if pressed:
            usual_handler = signal.SIG_IGN  # a second press would break into Python's own exit
        say("Interrupted.")
        sys.exit(_INTERRUPTED)
    finally:
        sys.unraisablehook = usual_hook
        signal.signal(signal.SIGINT, usual_handler)

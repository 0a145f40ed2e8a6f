"""All the commands. The library is imported only once one runs, so help is quick."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from qqw_bayes import __version__
from qqw_bayes.cli import (
    catalogue,
    discovering,
    doctor,
    fitting,
    recovering,
    reproducing,
    simulating,
)
from qqw_bayes.cli.messages import say, show_warning
from qqw_bayes.errors import QqwError

# Without rich, help needs no slow import and nothing that a user typed is read as markup.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    simulating.demo,
    fitting.fit,
    fitting.compare,
    simulating.simulate,
    recovering.recover,
    discovering.discover,
    reproducing.reproduce,
    catalogue.models,
    catalogue.stan_code,
    doctor.doctor,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"qqw-bayes {__version__}")
        raise typer.Exit


@app.callback()
def _qqw(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Discover, fit and compare reward-learning rules. Start with: qqw demo"""


def run(arguments: Sequence[str] | None) -> None:
    """Run a command and exit. An error that the user can fix is a message, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        try:
            app(arguments, prog_name="qqw")
        except (QqwError, OSError) as error:
            say(f"Error: {error}")
            sys.exit(1)
        except MemoryError:
            say("Error: memory ran out. Use fewer --draws or --cores, or a smaller table.")
            sys.exit(1)

"""The command that recomputes the published study."""

from pathlib import Path
from typing import Annotated

from typer import Option

import qqw_bayes as qb
from qqw_bayes.cli import options
from qqw_bayes.cli.messages import say

_TABLES = "tables"
_PARTS = (
    "Run only this: equations, changes, stable_point, one_subject, bic, exponent, table1, stakes, "
    "loo_reports or loo_bandits. Repeat it."
)


def reproduce(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")],
    part: Annotated[options.Texts, Option(metavar="NAME", help=_PARTS)] = None,
    mirror: Annotated[
        str | None, Option(metavar="DIR", help="A copy of the data, in place of downloading them.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The seed of every fit.")] = 1,
    cores: options.Cores = None,
    force: Annotated[bool, Option("--force", help="Replace another run's results.")] = False,
    report: options.Report = True,
) -> None:
    """Recompute the figures and tables of LaFollette et al.

    Writes report.html and tables/. All parts take about 25 minutes on one core. Each fit is
    saved as it ends, and the same command goes on from there.
    """
    from qqw_bayes.cli.outputs import Outputs
    from qqw_bayes.reproduction.result import CSV_FILES
    from qqw_bayes.reproduction.workspace import STAMP

    # A run that goes on renews its own page and tables. Another's is refused by qb.reproduce.
    outputs = Outputs(out, force or (out.expanduser() / STAMP).is_file(), report)
    tables = [f"{_TABLES}/{name}" for name in CSV_FILES]
    outputs.check(tables)
    try:
        result = qb.reproduce(out, part, mirror=mirror, seed=seed, cores=cores, force=force)
    except KeyboardInterrupt:
        say(f"What was finished is kept in {out}. Give the same command to go on.")
        raise
    try:
        outputs.discard(*tables)
        result.to_csv(outputs.path(_TABLES), force=outputs.force)
    finally:
        print(result, flush=True)
    outputs.finish(result)

"""The command that looks for a rule in probability reports."""

from typing import Annotated

from typer import Option

import qqw_bayes as qb
from qqw_bayes.cli import options
from qqw_bayes.cli.options import Keywords, with_options
from qqw_bayes.data.ledger import protecting

_RESULT = "discovery.json"


def _search_options(
    recipe: Annotated[str | None, Option(metavar="NAME", help="default or published.")] = None,
    library: Annotated[
        str | None, Option(metavar="NAME", help="code (20 terms, the default), text (26) or rw.")
    ] = None,
    terms: Annotated[
        options.Texts, Option("--term", metavar="TERM", help="A further term, such as Q^3.")
    ] = None,
    ridge: Annotated[float | None, Option(metavar="X", help="The penalty on weights.")] = None,
    resamples: Annotated[int | None, Option(metavar="N", help="Bootstrap resamples.")] = None,
    simulations: Annotated[int | None, Option(metavar="N", help="Studies per rival rule.")] = None,
    starts: options.Starts = None,
    seed: options.Seed = None,
    cores: options.Cores = None,
) -> Keywords:
    return options.given(locals())


@with_options(how=_search_options, reading=options.reader_options)
def discover(
    files: options.Files,
    out: options.Folder = None,
    force: options.Force = False,
    report: options.Report = True,
    *,
    how: Keywords,
    reading: Keywords,
) -> None:
    """Find an update equation in reports, and test it.

    With --out, writes discovery.json and report.html.
    """
    from qqw_bayes.cli.outputs import Outputs

    outputs = Outputs(out, force, report)
    with protecting(*files):
        outputs.check([_RESULT])
    result = qb.discover(qb.read_trials(files[0] if len(files) == 1 else files, **reading), **how)
    try:
        if out:
            result.save(outputs.path(_RESULT), force=force)
    finally:
        print(result, flush=True)
    outputs.finish(result)

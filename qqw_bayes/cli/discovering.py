"""The command that looks for a rule in probability reports or bandit choices."""

import shlex
from typing import Annotated, Any

from typer import Option

import qqw_bayes as qb
from qqw_bayes.cli import options
from qqw_bayes.cli.options import Keywords, with_options
from qqw_bayes.data.ledger import protecting

_RESULT = "discovery.json"


def _search_options(
    recipe: Annotated[
        str | None, Option(metavar="NAME", help="Reports: default or published.")
    ] = None,
    library: Annotated[
        str | None, Option(metavar="NAME", help="rw; for reports also code or text.")
    ] = None,
    terms: Annotated[
        options.Texts, Option("--term", metavar="TERM", help="A further term, such as Q^3.")
    ] = None,
    ridge: Annotated[float | None, Option(metavar="X", help="Reports: the penalty.")] = None,
    resamples: Annotated[int | None, Option(metavar="N", help="Bootstrap resamples.")] = None,
    simulations: Annotated[int | None, Option(metavar="N", help="Studies for each check.")] = None,
    starts: options.Starts = None,
    seed: options.Seed = None,
    cores: options.Cores = None,
) -> Keywords:
    return options.given(locals())


def _model_flags(model: Any) -> str:
    """A name alone would lose the bounds of an equation's weights, and what is freed."""
    flags = ["--model", model.name]
    for weight in model.rule.parameters if model.rule.equation else ():
        if (weight.lower, weight.upper) != (0, 1):
            flags += ["--bound", f"{weight.name}={weight.lower:g},{weight.upper:g}"]
    for name in model.settings["free"]:
        flags += ["--free", name]
    return shlex.join(flags)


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
    """Find a learning rule in reports or bandit choices, and test it.

    With --out, writes discovery.json and report.html.
    """
    from qqw_bayes.cli.outputs import Outputs

    outputs = Outputs(out, force, report)
    with protecting(*files):
        outputs.check([_RESULT])
    result = qb.discover(qb.read_trials(files, **reading), **how)
    try:
        if out:
            result.save(outputs.path(_RESULT), force=force)
    finally:
        print(result, f"To fit it, use: {_model_flags(result.model)}", sep="\n\n", flush=True)
    outputs.finish(result)

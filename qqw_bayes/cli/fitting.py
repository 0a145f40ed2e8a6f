"""The commands that fit and compare models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qqw_bayes.cli import options
from qqw_bayes.cli.cluster import Scheduler, on_cluster
from qqw_bayes.cli.options import Keywords, with_options
from qqw_bayes.data.ledger import protecting
from qqw_bayes.errors import QqwError

_shared = with_options(
    how=options.fit_options,
    settings=options.model_options,
    program=options.program_options,
    reading=options.reader_options,
)


@_shared
def fit(
    files: options.Files,
    model: options.ModelName,
    out: options.Folder = None,
    force: options.Force = False,
    report: options.Report = True,
    scheduler: Scheduler = None,
    *,
    how: Keywords,
    settings: Keywords,
    reading: Keywords,
) -> None:
    """Fit one model to a table of trials.

    Writes subjects.csv, fit.nc and report.html. A hierarchical fit adds group.csv and, if it has
    them, effects.csv, contrasts.csv, correlations.csv and reliability.csv. Only per-subject fits
    use a cluster.
    """
    from qqw_bayes.cli import runs
    from qqw_bayes.cli.outputs import Outputs
    from qqw_bayes.cli.settings import Tables

    with protecting(*files), on_cluster(scheduler):
        tables = Tables(files, reading, [model])
        runs.fit_one(tables, model, settings, how, Outputs(out, force, report))


@_shared
def compare(
    files: Annotated[
        list[str],
        Argument(metavar="FILE", help="A table of trials or, without --model, saved fits."),
    ],
    model: Annotated[
        options.Texts, Option("--model", metavar="MODEL", help=options.MODEL_HELP + " Repeat it.")
    ] = None,
    out: options.Folder = None,
    force: options.Force = False,
    report: options.Report = True,
    perseveration: Annotated[
        bool, Option(help="If choices show perseveration, refit the models with +kernel.")
    ] = True,
    *,
    how: Keywords,
    settings: Keywords,
    reading: Keywords,
) -> None:
    """Fit several models, and rank them by BIC, AIC, LOO and WAIC.

    Hierarchical fits are ranked by leaving out one subject. Per-subject fits also get each model's
    frequency among subjects. With --out, writes comparison.csv, a folder for each fit and
    report.html, and for per-subject fits selection.csv and evidence.csv. A setting applies to the
    models that have its parameter.
    """
    from qqw_bayes.cli import runs
    from qqw_bayes.cli.outputs import Outputs
    from qqw_bayes.cli.settings import Tables

    names, outputs = model or [], Outputs(out, force, report)
    saved = all(Path(file).suffix == ".nc" or Path(file, "fit.nc").is_file() for file in files)
    if len(files if saved else names) < 2:
        raise QqwError(
            "Name two or more models, as in --model rw --model qqw, or give two or more saved fits."
        )
    further = set(how) - {"method", "cores"} or how["method"] != "mcmc"
    if saved and (model or settings or reading or further):
        raise QqwError("Saved fits are compared as they are. Leave out the models and settings.")
    with protecting(*files):
        if saved:
            runs.compare_saved(files, how.get("cores"), outputs, perseveration)
        else:
            tables = Tables(files, reading, names)
            runs.fit_and_compare(tables, names, settings, how, outputs, perseveration)

"""The command that tests models and designs on simulated data."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import qqw_bayes as qb
from qqw_bayes.cli import options
from qqw_bayes.cli.cluster import Scheduler, on_cluster
from qqw_bayes.cli.messages import say, shout
from qqw_bayes.cli.options import Keywords, Texts, with_options
from qqw_bayes.data.ledger import protecting
from qqw_bayes.errors import QqwError

_SIZES = ("subjects", "trials", "replications")


def _study_options(
    subjects: Annotated[
        Texts, Option(metavar="N,...", help="Subjects in each study. Several give a grid.")
    ] = None,
    trials: Annotated[
        Texts, Option(metavar="N,...", help="Trials for each subject. Several give a grid.")
    ] = None,
    replications: Annotated[int | None, Option(metavar="N", help="Studies of each size.")] = None,
    parameter: Annotated[
        Texts,
        Option(metavar="NAME=X", help='True values: alpha=0.3, alpha=0,1 or beta="gamma(3,1)".'),
    ] = None,
    truth: Annotated[
        Texts, Option(metavar="FILE", help="True values from a CSV file or a fit; one per model.")
    ] = None,
    population: options.Population = None,
    covariate: options.Covariates = None,
    criterion: Annotated[
        str | None, Option(metavar="NAME", help="bic, loo, waic, evidence or selection.")
    ] = None,
    level: Annotated[
        str | None, Option(metavar="NAME", help="Pick a model for each subject or each study.")
    ] = None,
) -> Keywords:
    if truth and parameter:
        raise QqwError("--truth and --parameter both give the true values. Keep one.")
    sources = [_read_truth(Path(path).expanduser()) for path in truth or ()]
    drawn = options.assignments("--parameter", parameter, "alpha=0,1", _true_value)
    chosen = {"replications": replications, "criterion": criterion, "level": level}
    sizes = {"subjects": _counts("--subjects", subjects), "trials": _counts("--trials", trials)}
    given = options.given(chosen | sizes | options.group(population, covariate), parameters=drawn)
    if truth:
        given |= {"parameters": sources if len(sources) > 1 else sources[0], "files": truth}
    return given


def _counts(flag: str, texts: Texts) -> int | list[int] | None:
    try:
        counts = [int(part) for text in texts or () for part in text.split(",")]
    except ValueError:
        raise QqwError(f"{flag} takes whole numbers, as in {flag} 50,100.") from None
    return counts[0] if len(counts) == 1 else counts or None


def _true_value(text: str) -> str | float | tuple[float, ...]:
    """A distribution, a range or a number."""
    if text[:1].isalpha():
        return text
    numbers = tuple(map(float, text.strip("()[]").split(",")))
    return numbers if len(numbers) > 1 else numbers[0]


def _read_truth(path: Path) -> Any:
    from qqw_bayes.simulation.population import read_values

    return qb.load(path) if path.is_dir() or path.suffix == ".nc" else read_values(path)


@with_options(
    study=_study_options,
    settings=options.model_options,
    program=options.program_options,
    how=partial(options.fit_options, method=None),  # type: ignore[arg-type]
    reading=options.reader_options,
)
def recover(
    model: Annotated[list[str], Option(metavar="MODEL", help=options.MODEL_HELP)],
    environment: Annotated[
        str | None, Option(metavar="NAME", help="One listed by qqw models, or a table to copy.")
    ] = None,
    calibrate: Annotated[
        bool, Option("--calibrate", help="Run simulation-based calibration instead.")
    ] = False,
    out: options.Folder = None,
    force: options.Force = False,
    report: options.Report = True,
    scheduler: Scheduler = None,
    *,
    study: Keywords,
    settings: Keywords,
    how: Keywords,
    reading: Keywords,
) -> None:
    """Simulate from models, fit them, and see what comes back.

    The default method is mle. With --out, writes parameters.csv, confusion.csv (for two or more
    models) and report.html, and keeps each finished piece: the same command then resumes.
    """
    from qqw_bayes.cli.outputs import REPORT
    from qqw_bayes.cli.settings import Tables, build_models
    from qqw_bayes.data.columns import OWN
    from qqw_bayes.inference.workers import LostWorkerError
    from qqw_bayes.models.pairing import is_program
    from qqw_bayes.simulation.simulate import as_environment

    task, truth_files = reading.pop("task", None), study.pop("files", ())
    if reading and environment is None:
        raise QqwError("The options for reading a table need one. Give it as --environment.")
    source: Any = environment
    if reading:
        tables = Tables(environment, reading | options.given({"task": task}), model)
        source = tables.of(build_models(model, tables.task, settings)[0])
    if all(is_program(name, task) for name in model):
        world = as_environment(source, None, build_models(model, task or OWN, settings)[0])
    else:
        world = as_environment(source, task)
    models = build_models(model, task or world.task, settings)
    run = partial(qb.recover, models)
    if calibrate:
        if len(models) > 1 or set(study) - set(_SIZES) or how.pop("method", "mcmc") != "mcmc":
            raise QqwError(
                "--calibrate draws one model's parameters from its priors and fits it by MCMC. "
                "Leave out other models, true values, criteria and --method."
            )
        run = partial(qb.calibrate, models[0])
    kept = f"The finished pieces are kept in {out}. Run the same command to resume."
    try:
        with protecting(environment, *truth_files), on_cluster(scheduler):
            result = run(environment=world, folder=out, force=force, **study, **how)
    except KeyboardInterrupt:
        if out:
            say(kept)
        raise
    except LostWorkerError as error:
        if out:
            raise QqwError(f"{error} {kept}") from error
        raise
    print(result, flush=True)
    if out:
        page = out.expanduser() / REPORT
        say(f"The results are in {out}.")
        if page.exists() or page.is_symlink():
            say("This study had finished before, so nothing was replaced.")
        elif report:
            say(f"Open {qb.report(result, page)} for the report.")
    if result.n_failed or (calibrate and not result.passed):
        shout("\n".join(result.conclusion[:1] * calibrate + result.cautions))

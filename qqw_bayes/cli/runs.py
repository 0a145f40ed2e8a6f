"""The work behind the fitting commands: check everything first, and save each fit as it ends."""

import secrets
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import qqw_bayes as qb
from qqw_bayes.cli.messages import say, shout
from qqw_bayes.cli.options import Keywords
from qqw_bayes.cli.outputs import FIT_FILES, REPORT, Outputs, fit_files, folder_names
from qqw_bayes.cli.settings import Tables, build_models
from qqw_bayes.comparison.comparable import require_comparable
from qqw_bayes.comparison.prevalence import suits_selection
from qqw_bayes.comparison.result import Comparison
from qqw_bayes.data.trials import Trials
from qqw_bayes.data.write import write_table
from qqw_bayes.errors import ConvergenceWarning
from qqw_bayes.inference.display import printed
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.fitting import check_request
from qqw_bayes.inference.labels import distinct_labels, numbered
from qqw_bayes.models.model import Model
from qqw_bayes.models.problem import Problem

TABLES = ("comparison.csv", "comparison_kernel.csv", "selection.csv", "evidence.csv")
COMPARISON, WITH_KERNEL, SELECTION, EVIDENCE = TABLES


def fit_one(tables: Tables, name: str, settings: Keywords, how: Keywords, outputs: Outputs) -> None:
    (model,) = build_models([name], tables.task, settings)
    problem = Problem(trials := tables.of(model), model)
    pooling = check_request(problem, how["method"], how.get("pooling"))
    outputs.check(fit_files(problem, pooling), FIT_FILES)
    if not outputs.folder:
        say("Without --out, this fit will not be saved.")
    fit = _fit(trials, model, how)
    try:
        outputs.write_fit(fit)
    finally:
        print(printed(fit, but_for=trials.notes), flush=True)
    with _loud_if_failed({model.name: fit}):
        outputs.finish(fit)


def fit_and_compare(
    tables: Tables,
    names: Sequence[str],
    settings: Keywords,
    how: Keywords,
    outputs: Outputs,
    perseveration: bool = True,
) -> Comparison:
    problems = check_comparison(tables, names, settings, how, outputs)
    how = {"seed": secrets.randbelow(2**31)} | how
    fits: dict[str, Fit] = {}
    try:
        for (label, own), folder in zip(problems.items(), folder_names(problems), strict=True):
            fit = _fit(own.trials, own.model, how)
            outputs.write_fit(fit, folder)
            outputs.discard(*TABLES)
            fits[label] = fit
        return _compare(fits, how.get("cores"), outputs, perseveration)
    except BaseException:
        if fits and outputs.folder:
            say(f"The finished fits are kept in {outputs.folder}: {', '.join(fits)}.")
        raise


def compare_saved(
    paths: Sequence[str], cores: int | None, outputs: Outputs, perseveration: bool
) -> None:
    loaded = [qb.load(path) for path in paths]
    fits = dict(zip(distinct_labels(loaded), loaded, strict=True))
    outputs.check([COMPARISON, *[SELECTION, EVIDENCE] * suits_selection(fits)], TABLES)
    _compare(fits, cores, outputs, perseveration)


def check_comparison(
    tables: Tables, names: Sequence[str], settings: Keywords, how: Keywords, outputs: Outputs
) -> dict[str, Problem]:
    """The models by label. Finds what is wrong with the last before the first takes its minutes."""
    built = build_models(names, tables.task, settings)
    models = dict(zip(numbered([model.name for model in built]), built, strict=True))
    problems = {label: Problem(tables.of(model), model) for label, model in models.items()}
    written, stale = [COMPARISON], list(TABLES)
    for problem, folder in zip(problems.values(), folder_names(models), strict=True):
        pooling = check_request(problem, how["method"], how.get("pooling"))
        written += [f"{folder}/{name}" for name in fit_files(problem, pooling)]
        stale += [f"{folder}/{name}" for name in (*FIT_FILES, REPORT)]
    require_comparable(problems)
    outputs.check([*written, *[SELECTION, EVIDENCE] * (pooling == "none")], stale)
    return problems


def _fit(trials: Trials, model: Model, how: Keywords) -> Fit:
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fit = qb.fit(trials, model, **how)
    state = "" if fit.converged else ": NOT CONVERGED"
    say(f"Fitted {model.name} in {time.perf_counter() - started:.1f} s (seed {fit.seed}){state}.")
    return fit


def _compare(
    fits: dict[str, Fit], cores: int | None, outputs: Outputs, perseveration: bool
) -> Comparison:
    with (
        _loud_if_failed(fits),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        result = qb.compare(fits, perseveration=perseveration, cores=cores)
        outputs.discard(WITH_KERNEL, SELECTION, EVIDENCE)
        try:
            if outputs.folder:
                result.to_csv(outputs.path(COMPARISON), force=outputs.force)
                if result.with_kernel:
                    result.with_kernel.to_csv(outputs.path(WITH_KERNEL), force=outputs.force)
        finally:
            print(result, flush=True)
        if suits_selection(fits):
            _select(fits, cores, outputs)
        outputs.finish(result)
    return result


def _select(fits: dict[str, Fit], cores: int | None, outputs: Outputs) -> None:
    selection = qb.select(fits, cores=cores)
    print(f"\n{selection}", flush=True)
    if outputs.folder:
        by_subject = selection.subjects.stack().rename_axis(["subject", "model"]).reset_index()
        write_table(selection.table, outputs.path(SELECTION), force=outputs.force)
        write_table(by_subject, outputs.path(EVIDENCE), force=outputs.force)


@contextmanager
def _loud_if_failed(fits: dict[str, Fit]) -> Iterator[None]:
    """Make a failure to converge the last thing on the screen."""
    try:
        yield
    finally:
        if failed := [f"{label}: {fit.verdict}" for label, fit in fits.items() if fit.faults]:
            shout("\n".join(failed))

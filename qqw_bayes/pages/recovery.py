"""The pages for a recovery study and for a calibration."""

import platform

import pandas as pd

from qqw_bayes import plots
from qqw_bayes.data.trials import Trials
from qqw_bayes.inference.display import Block, table, texts
from qqw_bayes.models.description import FOR_ANY_TABLE
from qqw_bayes.models.problem import Problem
from qqw_bayes.pages.blocks import Page, figure
from qqw_bayes.pages.methods import models_paragraph, references, software
from qqw_bayes.pages.priors import PARAMETER_COLUMNS, PRIORS_EXPLAINED, parameter_row
from qqw_bayes.recovery.calibration import FALSE_ALARMS, Calibration
from qqw_bayes.recovery.result import Recovery
from qqw_bayes.recovery.study import FAILED, SIZE
from qqw_bayes.recovery.study_result import StudyResult
from qqw_bayes.recovery.wording import criterion_title

_MOST_FAILURES = 200


def recovery_page(result: Recovery) -> Page:
    sections = {"Conclusion": _conclusion(result)}
    if result.is_grid or result.power is not None:
        sections["Design"] = _design(result)
    if result.confusion is not None:
        sections["Model recovery"] = _models(result)
    sections["Parameter recovery"] = _parameters(result)
    sections["Failures"] = _failures(result)
    sections["Methods"] = _methods(result, _recovery_sentences(result))
    return Page(result.title, result.subtitle, sections)


def calibration_page(result: Calibration) -> Page:
    ranks = (
        "How far each quantity's ranks are from uniform. A quantity fails if its line leaves the "
        "band, which allows for the number of quantities."
    )
    tests = "The tests. The mean rank should be 0.5, and the coverage of 90% intervals 0.9."
    return Page(
        result.title,
        result.subtitle,
        {
            "Conclusion": _conclusion(result, "lead" if result.passed else "alarm"),
            "Ranks": [
                figure(ranks, plots.calibration, result),
                table(result.table, tests),
            ],
            "Failures": _failures(result),
            "Methods": _methods(result, _calibration_sentences(result)),
        },
    )


def _conclusion(result: StudyResult, kind: str = "lead") -> list[Block]:
    main, *further = result.conclusion
    return [Block(kind, main), *texts("caution", result.cautions), *texts("text", further)]


def _trimmed(result: Recovery, frame: pd.DataFrame) -> pd.DataFrame:
    """Without the columns that are the same throughout a study of one size or one model."""
    constant = SIZE * (not result.is_grid) + ["model"] * (len(result.study.fitted) == 1)
    return frame.drop(columns=constant).round(4)


def _largest(result: Recovery) -> str:
    subjects, trials = result.study.sizes[-1]
    return f" These are for {subjects:,} subjects and {trials:,} trials." * result.is_grid


def _design(result: Recovery) -> list[Block]:
    blocks = []
    if result.is_grid:
        caption = "What each size of experiment gives, with one Monte Carlo error on either side."
        blocks.append(figure(caption, plots.design, result))
    if result.power is not None:
        caption = "The share of studies that find each effect. For a true 0, it is false alarms."
        blocks.append(table(_trimmed(result, result.power), caption))
    return blocks


def _models(result: Recovery) -> list[Block]:
    assert result.confusion is not None and result.inversion is not None
    caption = (
        "Left: how often each model is best, by the model that made the data. Right: which model "
        "made the data, given the best one, if all are equally likely beforehand."
    )
    return [
        figure(caption + _largest(result), plots.confusion, result),
        table(result.confusion.round(3), "The confusion matrix", folded=True),
        table(result.inversion.round(3), "The inversion matrix", folded=True),
    ]


def _parameters(result: Recovery) -> list[Block]:
    blocks, summary = [], _trimmed(result, result.parameters)
    for label in result.study.simulated:
        blocks += [Block("heading", label)] * (len(result.study.simulated) > 1)
        caption = "Estimates against true values; the line is equality." + _largest(result)
        blocks.append(figure(caption, plots.recovery, result, label))
        if (result.tradeoffs["model"] == label).any():
            caption = "Where errors correlate, one parameter can stand in for the other."
            blocks.append(figure(caption, plots.tradeoffs, result, label))
    errors = [name for name in summary if name.endswith("_se")]
    keys = list(summary.loc[:, :"parameter"])
    caption = "Recovery of each parameter. Coverage is that of 90% intervals."
    blocks.append(table(summary.drop(columns=errors), caption, folded=result.is_grid))
    blocks.append(table(summary[keys + errors], "Their Monte Carlo errors", folded=True))
    if result.group is not None:
        blocks.append(table(_trimmed(result, result.group), "Recovery at the group level"))
    return blocks


def _failures(result: StudyResult) -> list[Block]:
    failures = result.failures
    if failures.empty:
        return [Block("text", f"None: all {result.n_fits:,} fits converged.")]
    counts = failures.groupby(["model", "fitted", "status"], sort=False).size().rename("fits")
    blocks = [table(counts.to_frame(), f"Of {result.n_fits:,} fits, by simulated and fitted model")]
    if len(failed := failures[failures["status"] == FAILED].head(_MOST_FAILURES)):
        blocks.append(table(failed, f"The reasons for the first {len(failed):,}", folded=True))
    return blocks


def _recovery_sentences(result: Recovery) -> list[str]:
    study, method = result.study, result.study.how["method"]
    sentences = [
        f"True values for {label} came from {source}." for label, source in result.sources.items()
    ]
    intervals = "posterior quantiles" if method == "mcmc" else "profiles of the maximised function"
    sentences.append(
        f"As is usual (Wilson & Collins, 2019), we fitted the simulated data by {result.how}; 90% "
        f"intervals were {intervals}."
    )
    if study.criterion:
        unit = "simulated subject" if study.level == "subject" else "simulated study"
        sentences.append(
            f"The best model for each {unit} was picked by {criterion_title(result.study)}, "
            "and ties shared the credit."
        )
    if result.power is not None:
        test = "a regression of subjects' ranked estimates gave p < 0.05"
        test = "its 95% posterior interval excluded 0" if study.hierarchical else test
        sentences.append(f"An effect counted as found if {test}, with the true sign.")
    return [*sentences, "Failed fits stayed in the denominator of every share."]


def _calibration_sentences(result: Calibration) -> list[str]:
    dependence = " One subject of each study was ranked." * result.study.hierarchical
    return [
        f"True values were drawn from the priors, and the data were fitted by {result.how}. Each "
        "true value (Talts et al., 2018) and its log-likelihood (Modrák et al., 2025) were ranked "
        f"among draws thinned to their effective number.{dependence} Uniformity was tested by "
        "simultaneous ECDF bands (Säilynoja et al., 2022), at a Bonferroni-corrected level of "
        f"{FALSE_ALARMS}."
    ]


def _methods(result: StudyResult, sentences: list[str]) -> list[Block]:
    study = result.study
    world, models = study.environment, study.fitted | study.simulated
    place = "the design of a real table" if isinstance(world, Trials) else f"the design {world!r}"
    options = [f"{k} {v}" for k, v in study.how.items() if k not in ("method", "pooling")]
    problems = {label: Problem(study.sample, model) for label, model in models.items()}
    paragraph = " ".join(
        [
            f"We simulated {result.extent}, in {place}.",
            models_paragraph(problems, FOR_ANY_TABLE),
            *sentences,
            *[f"Fitting used {', '.join(options)}."] * bool(options),
            f"The seed was {study.seed}.",
            software(study.versions, {"Python": platform.python_version()}),
        ]
    )
    blocks, scale = [Block("text", paragraph)], study.sample.outcome_scale
    for label in study.fitted:
        listed = [p.rescaled(scale) for p in problems[label].model.parameters.values()]
        listed += [p.spread for p in listed if study.hierarchical and p.value is None]
        frame = pd.DataFrame(map(parameter_row, listed), columns=PARAMETER_COLUMNS)
        blocks.append(table(frame, f"Bounds and priors of {label}", folded=True))
    return [*blocks, Block("note", PRIORS_EXPLAINED), *references(paragraph)]

"""A recovery study's findings in sentences."""

import pandas as pd

from qqw_bayes.inference.diagnostics import listed
from qqw_bayes.recovery.confusion import CRITERIA
from qqw_bayes.recovery.study import FAILED, Study

# The correlation, share or power that counts as enough.
ENOUGH = 0.8
_POOR = 0.5
_TRADEOFF = 0.5
_LOW_COVERAGE = 0.85


def conclusion(
    study: Study,
    parameters: pd.DataFrame,
    tradeoffs: pd.DataFrame,
    confusion: pd.DataFrame | None,
    power: pd.DataFrame | None,
) -> list[str]:
    """Power, then models, then parameters. A grid's details are those of its largest size."""
    sentences = []
    if power is not None:
        sentences += _power(study, power)
    if confusion is not None:
        sentences += _models(study, confusion)
    for label, own in study.at(parameters).groupby("model", sort=False):
        sentences.append(_parameters(study, str(label), own, study.at(tradeoffs)))
    if study.is_grid:
        table = parameters.dropna(subset="rank_correlation")
        needs = _needs(table, table["parameter"] + " in " + table["model"], "rank_correlation")
        sentences += [f"A rank correlation of {ENOUGH} takes: {needs}."] * bool(needs)
    return sentences


def _at_largest(study: Study) -> str:
    subjects, trials = study.sizes[-1]
    return f" with {subjects:,} subjects and {trials:,} trials" * study.is_grid


def _needs(table: pd.DataFrame, names: pd.Series, column: str, by_subjects: bool = False) -> str:
    """For each name, the cheapest size from which no larger one falls short."""
    parts = []
    for name, own in table.groupby(names, sort=False):
        if not by_subjects:
            own = own[own["n_subjects"] == own["n_subjects"].max()]
        short = own[~(own[column] >= ENOUGH)]
        enough = [
            (subjects * trials, subjects, trials)
            for subjects, trials in zip(own["n_subjects"], own["n_trials"], strict=True)
            if not ((short["n_subjects"] >= subjects) & (short["n_trials"] >= trials)).any()
        ]
        need = "more than was tried"
        if enough:
            _, subjects, trials = min(enough)
            need = f"{subjects:,} subjects with " * by_subjects + f"{trials:,} trials"
        parts.append(f"{name}, {need}")
    return "; ".join(parts)


def _power(study: Study, power: pd.DataFrame) -> list[str]:
    names = power["parameter"] + (" in " + power["model"] if len(study.fitted) > 1 else "")
    found = [
        f"{names[k]} = {row['true']:g} is found in {row['power']:.0%} ± {row['power_se']:.0%}"
        for k, row in study.at(power).iterrows()
    ]
    sentences = [f"Over {study.replications:,} studies{_at_largest(study)}, {'; '.join(found)}."]
    if study.is_grid and (needs := _needs(power[power["true"] != 0], names, "power", True)):
        sentences.append(f"A power of {ENOUGH:.0%} takes: {needs}.")
    return sentences


def own_shares(confusion: pd.DataFrame) -> pd.DataFrame:
    """The ``share`` that each simulated model wins itself."""
    table = confusion.index.to_frame(index=False)
    own = confusion.columns.get_indexer(table["simulated"])
    return table.assign(share=confusion.to_numpy()[range(len(table)), own])


def criterion_title(study: Study) -> str:
    criterion = str(study.criterion)
    left_out = criterion == "evidence" and study.hierarchical
    return "leave-one-subject-out LOO" if left_out else CRITERIA[criterion].title


def _models(study: Study, confusion: pd.DataFrame) -> list[str]:
    shares, by_study = study.at(confusion), study.level == "study"
    own = own_shares(shares).set_index("simulated")["share"]
    units = "studies" if by_study else "subjects"
    sentence = (
        f"By {criterion_title(study)}, the true model wins in {own.mean():.0%} of simulated "
        f"{units}{_at_largest(study)}."
    )
    for label, share in own[own < ENOUGH].items():
        others = shares.loc[label].drop(label)
        fate = "fails" if others.idxmax() == FAILED else f"is taken for {others.idxmax()}"
        sentence += f" {label} is recognised in only {share:.0%}, and {fate} in {others.max():.0%}."
    if not study.is_grid:
        return [sentence]
    every = own_shares(confusion)
    needs = _needs(every, every["simulated"], "share", by_study)
    return [sentence, f"To be recognised in {ENOUGH:.0%} of {units} takes: {needs}."]


def _parameters(study: Study, label: str, table: pd.DataFrame, pairs: pd.DataFrame) -> str:
    table = table.set_index("parameter")
    if (table["n_failed"] == table["n"]).all():
        return f"No fit of {label} gave an estimate."
    correlation = table["rank_correlation"]
    grades = {
        "well": correlation >= ENOUGH,
        "moderately": correlation.between(_POOR, ENOUGH, inclusive="left"),
        "poorly": correlation < _POOR,
    }
    parts = [
        f"{', '.join(f'{name} ({r:.2f})' for name, r in correlation[chosen].items())} {grade}"
        for grade, chosen in grades.items()
        if chosen.any()
    ]
    sentences = []
    if parts:
        sentences.append(
            f"By rank correlation, {label}{_at_largest(study)} recovers {'; '.join(parts)}."
        )
    if correlation.isna().any():
        names = listed(correlation.index[correlation.isna()])
        sentences.append(f"In {label}, too few values differ for a correlation of {names}.")
    # Each caution below must stand two Monte Carlo errors clear of chance.
    coverage = table["coverage"]
    low = coverage[(coverage < _LOW_COVERAGE) & (coverage + 2 * table["coverage_se"] < 0.9)]
    if len(low):
        missed = ", ".join(f"{name} in {share:.0%}" for name, share in low.items())
        sentences.append(f"Its 90% intervals cover too seldom: {missed}.")
    pairs = pairs[pairs["model"] == label]
    size = pairs["error_correlation"].abs()
    strong = pairs[(size >= _TRADEOFF) & (size > 2 * pairs["error_correlation_se"])]
    if len(strong):
        named = (
            f"{p.parameter} with {p.other} ({p.error_correlation:+.2f})"
            for p in strong.itertuples()
        )
        sentences.append(f"Errors trade off: {listed(named, 4)}.")
    return " ".join(sentences)

"""The cautions and notes that go with a comparison."""

import pandas as pd

from qqw_bayes.comparison.comparable import shared_group_terms, unshared_group_terms
from qqw_bayes.comparison.criteria import bic_at_mode
from qqw_bayes.comparison.gaps import LARGE, Gap, influence, large_lead
from qqw_bayes.comparison.perseveration import Perseveration, offers_kernel
from qqw_bayes.comparison.ranking import Scores
from qqw_bayes.inference.diagnostics import listed, unvarying_subjects
from qqw_bayes.inference.fit import Fit

TITLES = {
    "elpd_loo_subject": "subject LOO",
    "elpd_loo": "trial LOO",
    "elpd_waic": "trial WAIC",
    "bic": "BIC",
    "aic": "AIC",
}


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def marked(fits: dict[str, Fit]) -> list[str]:
    return [label + " [NOT CONVERGED]" * (not fit.converged) for label, fit in fits.items()]


def alarm(fits: dict[str, Fit]) -> list[str]:
    failed = [label for label, fit in fits.items() if not fit.converged]
    return [f"NOT CONVERGED: {listed(failed)}. Do not rely on what follows."] * bool(failed)


def unreliable_subjects(reliable: pd.DataFrame, what: str) -> list[str]:
    """Name the subjects, under each model, whose integral cannot be trusted."""
    cases = [
        f"under {label} for subject(s) {listed(own.index[~own], 5)}"
        for label, own in reliable.items()
        if not own.all()
    ]
    return [
        f"{what} is unreliable, with a high Pareto k or Monte Carlo error, {'; '.join(cases)}."
    ] * bool(cases)


def _unvarying(fits: dict[str, Fit]) -> pd.Index:
    fit = next(iter(fits.values()))
    return unvarying_subjects(fit.problem).intersection(fit.problem.subjects)


def cautions(fits: dict[str, Fit], scores: Scores) -> list[str]:
    said, unvarying = [], _unvarying(fits)
    if len(scores.by_subject["bic"]) > 1:
        for criterion in (k for k in scores.verdicts if k in (scores.criterion, "bic")):
            said += _influence_cautions(scores, criterion, unvarying)
    if "subject_reliable" in scores.by_subject:
        said += _subject_cautions(scores)
    if "n_high_k" in scores.by_subject:
        said += _pareto_cautions(scores)
    for label, settled in scores.by_subject["settled"].items():
        if fits[str(label)].converged and not settled.all():
            said.append(
                f"The BIC of {label} may be too high: the search for the maximum likelihood was "
                f"still gaining for subject(s) {listed(settled.index[~settled])}."
            )
    return said


def _influence_cautions(scores: Scores, criterion: str, unvarying: pd.Index) -> list[str]:
    """Spell out the two closest cases, since with many rivals the same subjects recur."""
    leader, *rivals = scores.order(criterion)
    found = {
        rival: f"By {TITLES[criterion]}, {sentence}"
        for rival in rivals
        if (sentence := influence(scores.gap(criterion, leader, rival), leader, rival, unvarying))
    }
    said, further = list(found.values())[:2], list(found)[2:]
    if further:
        said[-1] += f" A few subjects also sway its lead over {listed(further)}."
    return said


def _subject_cautions(scores: Scores) -> list[str]:
    reliable = scores.by_subject["subject_reliable"]
    said = unreliable_subjects(reliable, "Subject LOO")
    leader, *rivals = scores.order("elpd_loo_subject")
    doubtful = reliable.index[~reliable[[leader, *rivals[:1]]].all(axis=1)]
    if rivals and 0 < len(doubtful) < len(reliable):
        rest = scores.gap("elpd_loo_subject", leader, rivals[0]).without(doubtful)
        said[0] += f" Without {listed(doubtful, 5)}, {_lead(rest, leader, rivals[0])}."
    return said


def _pareto_cautions(scores: Scores) -> list[str]:
    high = scores.by_subject["n_high_k"]
    totals, by_subject = high.sum(), high.sum(axis=1)
    if not totals.any():
        return []
    models = listed(f"{count:,} under {label}" for label, count in totals[totals > 0].items())
    subjects = by_subject[by_subject > 0].sort_values(ascending=False, kind="stable").index
    sentence = (
        f"Trial LOO and WAIC may be too kind to trials with a high Pareto k: {models} (of "
        f"{len(scores.by_trial['high_k']):,} trials), in subject(s) {listed(subjects, 5)}."
    )
    leader, *rivals = scores.order("elpd_loo")
    if rivals and len(high) > 1:
        terms = scores.by_trial["elpd_loo"].mask(scores.by_trial["high_k"].any(axis=1), 0, axis=0)
        rest = Gap((terms[leader] - terms[rivals[0]]).groupby("subject").sum())
        sentence += f" Without these trials, {_lead(rest, leader, rivals[0])}."
    return [sentence]


def _bic_notes(fits: dict[str, Fit]) -> list[str]:
    if unseen := unshared_group_terms(fits.values()):
        return [
            f"There is no BIC or AIC: they fit each subject alone, and so cannot see "
            f"{listed(unseen)}, in which these models differ."
        ]
    said = ["BIC and AIC (lower is better) sum each subject's, at the maximum likelihood."]
    if at_mode := [label for label, fit in fits.items() if bic_at_mode(fit)]:
        said.append(
            f"For {listed(at_mode)} it is taken at the posterior mode instead, as published."
        )
    if any(fit.problem.design.sloped for fit in fits.values()):
        said.append("They fit and count each subject's own slopes.")
    if shared := shared_group_terms(fits.values()):
        said.append(f"They leave out {listed(shared)}, which every model has.")
    return said


def notes(fits: dict[str, Fit], scores: Scores) -> list[str]:
    n_subjects, said = len(scores.by_subject["bic"]), _bic_notes(fits)
    if scores.criterion == "elpd_loo_subject":
        said = _subject_notes(fits, scores) + said
    if scores.by_trial:
        said.append(
            "Trial LOO and WAIC are expected log predictive densities (higher is better) for one "
            "trial left out of a known subject. A left-out response goes unscored, but may still "
            "feed later trials."
        )
    elif hidden := [label for label, fit in fits.items() if not fit.problem.task.has_trial_terms]:
        said.append(
            f"There is no trial LOO or WAIC, since the program of {listed(hidden)} does not show "
            "each trial's term."
        )
    elif any(fit.method == "mcmc" for fit in fits.values()):
        said.append('LOO and WAIC need every model to be fitted with method="mcmc".')
    sizes = [f"{LARGE:g} in LOO or WAIC"] * (scores.criterion != "bic")
    sizes += [f"{large_lead('bic'):g} in BIC"] * ("bic" in scores.criteria)
    if n_subjects > 1:
        said.append(
            f"Standard errors are clustered by subject (n = {n_subjects:,}); a lead is "
            f"clear if its 95% interval excludes 0 and it is at least {', or '.join(sizes)}."
        )
    elif scores.by_trial:
        said.append("With one subject, standard errors take the trials as independent.")
    return said + _unvarying_notes(_unvarying(fits), scores)


def perseveration_notes(fits: dict[str, Fit], test: Perseveration | None) -> list[str]:
    if test is None:
        label, best = next(iter(fits.items()))
        is_program = len(fits) > 1 and bool(best.problem.task.findings)
        return [f"{label} was not tested for perseveration."] * is_program
    if not test.found:
        return [f"A score test found no perseveration beyond {test.model} ({p_value(test.p)})."]
    refits = " Refits keep all other settings." * offers_kernel(fits[test.model])
    return [
        f"A score test found {test.pattern}. It tests a choice kernel, which is a trace of recent "
        f"choices that attracts or repels the next.{refits}"
    ]


def _subject_notes(fits: dict[str, Fit], scores: Scores) -> list[str]:
    error = scores.totals["elpd_loo_subject_mcse"].max()
    said = [
        "Subject LOO (higher is better) is the log predictive density of a new subject: each in "
        "turn is left out, and its parameters are integrated over the group that the others "
        f"imply. The Monte Carlo error of a total is at most {error:.2f}."
    ]
    if unpooled := [label for label, fit in fits.items() if fit.pooling == "none"]:
        said.append(f"Without pooling ({listed(unpooled)}), the priors alone predict a subject.")
    return said


def _unvarying_notes(unvarying: pd.Index, scores: Scores) -> list[str]:
    leader, *rivals = scores.order(scores.criterion)
    if not (rivals and 0 < len(unvarying) < len(scores.by_subject["bic"])):
        return []
    gap = scores.gap(scores.criterion, leader, rivals[0])
    rest = gap.without(unvarying)
    # A caution gives this figure already if it changes how the lead reads.
    if str(rest) in (influence(gap, leader, rivals[0], unvarying) or ""):
        return []
    return [
        f"Subject(s) {listed(unvarying)} gave the same response on nearly every trial; without "
        f"them, {_lead(rest, leader, rivals[0])}."
    ]


def _lead(gap: Gap, leader: str, rival: str) -> str:
    return f"{leader} {'leads' if gap.total >= 0 else 'trails'} {rival} by {gap}"

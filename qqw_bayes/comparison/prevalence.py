"""Which model most subjects follow, from fits of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from qqw_bayes.comparison import wording
from qqw_bayes.comparison.comparable import admitted, group_terms, unshared_group_terms
from qqw_bayes.comparison.display import Verdict
from qqw_bayes.comparison.evidence import prior_evidence
from qqw_bayes.comparison.ranking import by_figure
from qqw_bayes.comparison.selection import RandomEffects, random_effects, require_prior
from qqw_bayes.errors import QqwError
from qqw_bayes.inference.diagnostics import listed
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.workers import working

_CONVINCING = 0.95


def select(
    *fits: Fit | Sequence[Fit] | Mapping[str, Fit],
    prior: float = 1.0,
    cores: int | None = None,
    progress: bool = True,
) -> Selection:
    """Estimate how common each model is, if different subjects may follow different ones.

    Parameters
    ----------
    *fits : Fit
        Two or more fits of the same trials, or one list of them, or one dict of them by label.
        Whatever their method and pooling, each subject is judged under the models' priors.
    prior : float
        Each model's count in the Dirichlet prior of the frequencies. The default is flat.
    cores : int, optional
        By default, all.
    progress : bool
        Show a progress bar in terminals and notebooks.

    Returns
    -------
    Selection
        Printing it gives the conclusion and the table.

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> trials = qb.read_trials(qb.simulate("rw", "bandit", subjects=8, seed=1), quiet=True)
    >>> select([qb.fit(trials, model, "mle", seed=1) for model in ("random", "rw")]).best
    'rw'
    """
    labelled = admitted(fits, cores, "select")
    require_prior(prior)
    if len(labelled) < 2:
        raise QqwError("select needs fits of two or more models.")
    _require_distinct(labelled)
    evidence = {}
    for label, fit in labelled.items():
        with working(label, cores, progress) as workers:
            evidence[label] = prior_evidence(fit, workers)
    figures = by_figure(evidence)
    with working("selection", 1, progress=False):
        found = random_effects(figures["log_evidence"], prior)
    order = np.argsort(-found.frequencies, kind="stable")
    ordered = {name: table.iloc[:, order] for name, table in figures.items()}
    ranked = {label: labelled[label] for label in ordered["log_evidence"]}
    return Selection(ranked, ordered, prior, found.of(order))


def _require_distinct(fits: Mapping[str, Fit]) -> None:
    """Refuse two models that say the same of any one subject, and differ only in the group."""
    for (one, ours), (other, theirs) in combinations(fits.items(), 2):
        terms = unshared_group_terms([ours, theirs])
        if terms and _one_subject(ours) == _one_subject(theirs):
            raise QqwError(
                f"{one} and {other} differ only in how subjects differ ({listed(terms)}), so no "
                "subject follows one and not the other. Use compare, or read the effects."
            )


def _one_subject(fit: Fit) -> tuple[object, ...]:
    """What a subject's evidence depends on: the model, its priors, and conditions within."""
    own = [(p.name, p.lower, p.upper, p.value, str(p.prior)) for p in fit.model.parameters.values()]
    within = {
        coefficient.name
        for part in fit.problem.design.expansions.values()
        if any(coding.within for coding in part.codings.values())
        for coefficient in part.coefficients
    }
    return fit.model.name, own, within


def suits_selection(fits: Mapping[str, Fit]) -> bool:
    """Whether a comparison of these fits is shown with a selection: several, each per subject."""
    alone = all(fit.pooling == "none" and len(fit.problem.subjects) > 1 for fit in fits.values())
    return alone and len(fits) > 1


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Verdict):
    """Models in order, the most frequent first.

    Attributes
    ----------
    fits : dict
        The fits by label, in the table's order.
    figures : dict of DataFrame
        The columns of `log_evidence`, each with a row for each subject and a column for each model.
    prior : float
        Each model's count in the Dirichlet prior.
    found : RandomEffects
        The posterior, with the models in the table's order.
    """

    fits: dict[str, Fit]
    figures: dict[str, pd.DataFrame]
    prior: float
    found: RandomEffects

    @property
    def omnibus_risk(self) -> float:
        """The probability that all models are equally frequent."""
        return self.found.omnibus_risk

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per model, with the columns of selection.csv, indexed by the labels."""
        found, evidence = self.found, self.figures["log_evidence"]
        columns = {
            "model": evidence.columns,
            "frequency": found.frequencies,
            "lower": found.lower,
            "upper": found.upper,
            "exceedance": found.exceedance,
            "protected_exceedance": found.protected_exceedance,
            "omnibus_risk": found.omnibus_risk,
            "log_evidence": evidence.sum(),
            "mcse": (self.figures["mcse"] ** 2).sum() ** 0.5,
            "n_unreliable_subjects": (~self.figures["reliable"]).sum(),
            "converged": [fit.converged for fit in self.fits.values()],
        }
        return pd.DataFrame(columns, evidence.columns)

    @cached_property
    def subjects(self) -> pd.DataFrame:
        """One row per subject, and columns by figure and model: ``subjects["probability"]["rw"]``.

        The figures are ``log_evidence``, its ``mcse``, whether it is ``reliable``, and the
        ``probability`` that the subject follows the model.
        """
        kept = {name: self.figures[name] for name in ("log_evidence", "mcse", "reliable")}
        probability = pd.DataFrame(self.found.posterior, *kept["mcse"].axes)
        return pd.concat(kept | {"probability": probability}, axis=1)

    @cached_property
    def conclusion(self) -> str:
        """Which model is the most frequent, and how sure that is."""
        first = self.table.iloc[0]
        share = (
            f"{first['frequency']:.0%} (90% interval {first['lower']:.0%} to {first['upper']:.0%})"
        )
        verdict = f"no model is clearly the most frequent: {self.best} leads, with"
        if first["protected_exceedance"] >= _CONVINCING:
            verdict = f"{self.best} is the most frequent of these {len(self.fits)} models, with"
        sentence = (
            f"Among subjects, {verdict} a frequency of {share} and a protected exceedance "
            f"probability of {_probability(first['protected_exceedance'])}. The probability that "
            f"all are equally frequent (the omnibus risk) is {_probability(self.omnibus_risk)}."
        )
        return " ".join([*wording.alarm(self.fits), sentence])

    @cached_property
    def cautions(self) -> list[str]:
        """What might make these figures mislead."""
        return wording.unreliable_subjects(self.figures["reliable"], "The log evidence")

    @cached_property
    def notes(self) -> list[str]:
        """How the figures were computed."""
        errors = self.figures["mcse"]
        said = [
            f"The unit is the subject (n = {len(errors):,}). A subject's log evidence is the log "
            "marginal likelihood, with its parameters integrated over the model's priors, on which "
            f"it therefore depends. Its Monte Carlo error is at most {errors.max(axis=None):.3f}. "
            f"The frequencies have a Dirichlet prior with a count of {self.prior:g} for each "
            "model, and their posterior is sampled."
        ]
        if any(fit.pooling == "hierarchical" for fit in self.fits.values()):
            said.append("A hierarchical fit lends each subject the priors of its group's medians.")
        if terms := sorted(frozenset().union(*map(group_terms, self.fits.values()))):
            said.append(f"How subjects differ ({listed(terms)}) plays no part.")
        if any(fit.method == "mle" for fit in self.fits.values()):
            said.append("A fit by maximum likelihood is judged under its model's default priors.")
        return said

    def overview(self) -> pd.DataFrame:
        """The table in short, as text."""
        table = self.table
        shares = table[["frequency", "lower", "upper"]].itertuples(index=False)
        columns = {
            "frequency (90% interval)": ["{:.2f} ({:.2f} to {:.2f})".format(*s) for s in shares],
            "exceedance": list(map(_probability, table["exceedance"])),
            "protected": list(map(_probability, table["protected_exceedance"])),
            "log evidence": list(map("{:,.1f}".format, table["log_evidence"])),
        }
        return pd.DataFrame(columns, wording.marked(self.fits))


def _probability(value: float) -> str:
    return "<0.001" if value < 0.001 else ">0.999" if value > 0.999 else f"{value:.3f}"

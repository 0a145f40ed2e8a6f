"""The result of fitting one model to one table of trials."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.columns import OWN
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.inference import diagnostics, display, summaries
from qqw_bayes.inference.contrasts import Columns, Population
from qqw_bayes.inference.derived import (
    TYPICAL,
    subject_values,
    typical_values,
    undefined_notes,
    with_derived_group,
    with_derived_subjects,
)
from qqw_bayes.inference.draws import Draws
from qqw_bayes.inference.optimise import Optima
from qqw_bayes.inference.quantities import Quantity, Values, derived_quantities
from qqw_bayes.models.model import Model
from qqw_bayes.models.problem import Problem

if TYPE_CHECKING:
    from xarray import DataTree

# Where `Fit.subjects` keeps the levels and centres that its values refer to.
CODINGS = "qqw_codings"


@dataclass(frozen=True, eq=False, repr=False)
class Fit(display.Shown):
    """A fitted model. Printing it gives the estimates and says whether it has converged.

    Attributes
    ----------
    problem : Problem
        The model bound to its trials.
    result : Draws or Optima
        What the sampler or the optimiser returned.
    method : {"mcmc", "map", "mle"}
    pooling : {"hierarchical", "none"}
    engine : {"embedded", "cmdstan"}
    seed : int
    settings : dict
        The sampler's or the optimiser's settings.
    versions : dict
        The versions of the software that made the fit.
    expressions : dict
        What `derive` has added, by name.
    """

    problem: Problem
    result: Draws | Optima
    method: str
    pooling: str
    engine: str
    seed: int
    settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    expressions: dict[str, str] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return self.problem.model

    @property
    def trials(self) -> Trials:
        return self.problem.trials

    @property
    def draws(self) -> Draws:
        """The posterior draws on the link scale."""
        if not isinstance(self.result, Draws):
            raise QqwError(f'A fit by {self.method} has no draws. Fit with method="mcmc".')
        return self.result

    @cached_property
    def subjects(self) -> pd.DataFrame:
        """One row per subject: each parameter's optimum or posterior median, and how good it is.

        Optima have ``log_lik``, ``bic``, ``aic`` and ``on_bound``. Posteriors have each parameter's
        SD and central 90% interval, and the subject's worst ``r_hat`` and ``ess_bulk``. Parameters
        are on their natural scales, and a slope has a column that names its ``_scale``.
        """
        if isinstance(self.result, Optima):
            table = summaries.optima_table(self.problem, self.result)
        else:
            table = summaries.subject_table(self.problem, self.result, self.diagnostics)
        table = with_derived_subjects(self.problem, table, self._quantities, self.derived)
        if self.method == "mcmc" and (codings := self.problem.design.codings):
            # Plain values, since pandas writes attrs into some files as JSON.
            table.attrs[CODINGS] = {k: list(map(asdict, v.values())) for k, v in codings.items()}
        return table

    @cached_property
    def group(self) -> pd.DataFrame | None:
        """One row per parameter of a hierarchical fit, on its natural scale; otherwise None.

        ``median``, ``lower``, ``upper``, ``mean`` and ``sd`` describe the posterior of the
        population's median. Nine subjects in ten lie from ``subjects_lower`` to ``subjects_upper``,
        apart from the differences that a formula's effects explain. All these are on ``scale``,
        which is "natural" except for a slope. ``spread`` is the SD between subjects on
        ``spread_scale``. A derived quantity also has ``p_direction``.
        """
        if self.pooling != "hierarchical":
            return None
        table = summaries.group_table(self.problem, self.draws, self.diagnostics)
        return with_derived_group(self.problem, table, self.draws, self._quantities)

    def derive(self, *expressions: str, **named: str) -> Fit:
        """The same fit with functions of its parameters added to its tables, contrasts and plots.

        Each is computed in every posterior draw, so its interval allows for how the parameters
        trade off. For the group, it is the value in a typical subject, whose every parameter is
        at the group's median. An optimum has no interval.

        Parameters
        ----------
        *expressions, **named : str
            Arithmetic as in a `Rule`, in the names of parameters and of earlier quantities. A
            parameter under ``by`` gives one value for each level, and ``w[stake=5]`` names one
            level. An expression without a keyword is its own name.

        Returns
        -------
        Fit

        Examples
        --------
        >>> import qqw_bayes as qb
        >>> fit = qb.fit(qb.simulate("rw_asym", "bandit", subjects=3, seed=1), "rw_asym", "map")
        >>> fit.derive(bias="alpha_pos - alpha_neg").overview().index.tolist()
        ['alpha_pos', 'alpha_neg', 'beta', 'bias']
        """
        texts = [*expressions, *named.values()]
        if not texts or not all(isinstance(text, str) for text in texts):
            raise QqwError('derive takes text, as in fit.derive(bias="alpha_pos - alpha_neg").')
        every = self.expressions | {text.strip(): text for text in expressions} | named
        derived_quantities(self.problem, every)  # so that a mistake shows now
        return replace(self, expressions=every)

    @property
    def _quantities(self) -> list[Quantity]:
        every = derived_quantities(self.problem, self.expressions)
        return [level for quantity in every for level in quantity.by_level(self.problem)]

    @cached_property
    def derived(self) -> dict[str, NDArray]:
        """What `derive` or your own program computes, by any chain and draw, and by subject."""
        return subject_values(self.problem, self.result, self._quantities)

    @property
    def names(self) -> list[str]:
        """The estimates that each subject has: parameters, levels, slopes, and derived values."""
        return [*self.problem.design.coefficients.names, *self.derived]

    def median_draws(self, name: str) -> NDArray:
        """A typical subject's value of one of `names`, shaped (chain, draw).

        Its parameters are the population's medians or, without a group, those of these subjects.
        """
        require_known("parameter", name, self.names, " in this fit")
        quantity = next((x for x in self._quantities if x.name == name), Quantity.plain(name))
        return quantity(self._typical)[..., 0]

    @cached_property
    def _typical(self) -> Values:
        return typical_values(self.problem, self.draws)

    @cached_property
    def effects(self) -> pd.DataFrame | None:
        """One row per term of the model's formulas, if it has any.

        An effect is on its parameter's link ``scale``, per unit of the covariate or against a
        factor's reference. ``p_direction`` is the posterior probability of its more likely sign.
        """
        return summaries.effect_table(self.problem, self.draws) if self.model.formulas else None

    @cached_property
    def correlations(self) -> pd.DataFrame | None:
        """One row per pair of parameters, on the link scale, if the fit estimates correlations."""
        if not summaries.has_correlation_table(self.problem, self.pooling):
            return None
        return summaries.correlation_table(self.problem, self.draws)

    @cached_property
    def reliability(self) -> pd.DataFrame | None:
        """Each parameter's correlation between sessions, on the link scale, under ``retest``."""
        if self.model.retest is None:
            return None
        return summaries.reliability_table(self.problem, self.draws)

    def contrasts(
        self, between: Columns | None = None, *, at: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Differences in the population's median, on each parameter's natural scale.

        Parameters
        ----------
        between : str, list of str or dict, optional
            A column, whose levels are compared in pairs, or several for their interaction. A dict
            gives the values to compare, as in ``{"age": [10, 20]}``; otherwise a covariate is
            taken one SD below and above its mean. By default, every term of the model.
        at : dict, optional
            A value, or several, at which to hold other columns. The rest stay at their centres.

        Returns
        -------
        DataFrame
            ``parameter`` and ``contrast``, then the posterior's ``median``, 90% interval, ``mean``,
            ``sd`` and ``p_direction``, the probability of the more likely sign.

        Examples
        --------
        >>> import qqw_bayes as qb
        >>> table = qb.simulate("random", "bandit", covariates={"arm": ["a", "b"]}, seed=1)
        >>> fit = qb.fit(table, "random", formulas={"p_first": "~ arm"}, seed=1)
        >>> fit.contrasts()["contrast"].tolist()
        ['arm: b - a']
        """
        return self._population.contrasts(between, at or {})

    def medians(self, over: Columns) -> pd.DataFrame:
        """The population's median in each combination of some columns' values.

        Parameters
        ----------
        over : str, list of str or dict
            As `between` in `contrasts`. Other columns stay at their centres.

        Returns
        -------
        DataFrame
            ``parameter`` and the columns, then the posterior's ``median``, 90% interval, ``mean``
            and ``sd``.
        """
        return self._population.medians(over)

    def sensitivity(self) -> pd.DataFrame:
        """How far each estimate moves when the priors, or the likelihood, are raised to a power.

        Returns
        -------
        DataFrame
            One row for each variable of the group or, without a group, each parameter of each
            subject. ``prior`` and ``likelihood`` are the sensitivities of ArviZ's ``psense``.
            Where ``prior`` reaches 0.05, ``sensitive_to`` names the prior that matters most.
        """
        from qqw_bayes.inference.sensitivity import sensitivity_table

        return sensitivity_table(self.problem, self.draws)

    @property
    def has_contrasts(self) -> bool:
        return self.pooling == "hierarchical" and bool(self.model.varying)

    @property
    def _population(self) -> Population:
        if not self.has_contrasts:
            raise QqwError(
                "Groups and conditions can be compared in a hierarchical fit with formulas=, by= "
                "or retest=, and this fit is not one."
            )
        quantities = derived_quantities(self.problem, self.expressions)
        return Population(self.problem, self.draws, quantities)

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """One row per parameter and subject, with its checks and whether they are ``ok``."""
        if isinstance(self.result, Optima):
            return summaries.optima_checks(self.problem, self.result)
        return summaries.sampling_checks(self.problem, self.result)

    @cached_property
    def faults(self) -> list[str]:
        """Why the fit has not converged, and what to do. Empty if it has."""
        if isinstance(self.result, Optima):
            return diagnostics.optimisation_faults(self.problem.subjects[~self.result.settled])
        diverging = self.result.stats.get("diverging")
        return diagnostics.sampling_faults(self.diagnostics, diverging, self.problem.subjects)

    @property
    def converged(self) -> bool:
        return not self.faults

    @cached_property
    def notes(self) -> list[str]:
        """What else a reader of the estimates should know."""
        bounds = diagnostics.bound_notes(self.diagnostics) if self.method != "mcmc" else []
        about_data = diagnostics.data_notes(self.problem)
        about_design = diagnostics.design_notes(self.problem)
        slow = [own.slow] if (own := self.problem.task.findings) and own.slow else []
        about_model = [*self.problem.notes, *about_design, *about_data, *bounds]
        blanks = undefined_notes(self.problem, self._quantities, self.derived)
        return [*slow, *self.trials.notes, *about_model, *blanks]

    @property
    def verdict(self) -> str:
        """One sentence on convergence or, if it failed, the faults."""
        if self.faults:
            return " ".join(["NOT CONVERGED.", *self.faults])
        if self.method != "mcmc":
            return "Converged: every subject's search settled."
        checks = self.diagnostics
        return (
            f"Converged: R-hat is at most {checks['r_hat'].max():.3f}, and the effective sample "
            f"size at least {checks[['ess_bulk', 'ess_tail']].min(axis=None):,.0f}."
        )

    @cached_property
    def idata(self) -> DataTree:
        """The fit for ArviZ. An optimum appears as a single draw."""
        from qqw_bayes.inference.tree import as_tree

        grouped = self.derived if self.pooling == "hierarchical" else ()
        medians = {f"{name}_median": self.median_draws(name) for name in grouped}
        return as_tree(self.problem, self.result, self.derived | medians)

    def inputs(self, n_draws: int | None = None) -> NDArray:
        """The likelihood's inputs, shaped (draw, input, subject), for evenly spaced draws."""
        if isinstance(self.result, Optima):
            return self.result.values[None]
        design, everyone = self.problem.design, np.arange(len(self.problem.subjects))
        return design.inputs.constrain(design.linked_inputs(self.result.evenly(n_draws), everyone))

    def add_log_likelihood(self) -> DataTree:
        """Put each scored trial's log-likelihood into `idata`, at 8 bytes for each draw of each.

        ArviZ's `loo`, `compare` and `psense` need it there. Ours do not: they work in pieces. A
        term that is the same under every draw is jittered by 1e-9, so that ArviZ can smooth it.
        """
        from qqw_bayes.inference.tree import log_likelihood_group

        self.idata["log_likelihood"] = log_likelihood_group(self.problem, self.draws, self.inputs())
        return self.idata

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the fit, with its data and model, as one NetCDF file that `load` reads."""
        from qqw_bayes.inference.storage import HOW, save

        how = {name: getattr(self, name) for name in HOW}
        save(path, self.problem, self.result, self.idata, how, force=force)

    @property
    def title(self) -> str:
        how = {"mle": "maximum likelihood", "map": "posterior mode", "mcmc": "MCMC"}[self.method]
        how = f"hierarchical {how}" if self.pooling == "hierarchical" else f"{how} per subject"
        count = len(self.problem.subjects)
        task = f" in the {self.model.task} task" * (self.model.task != OWN)
        return f"{self.model.name}{task}, {count:,} subject(s): {how}"

    def overview(self) -> pd.DataFrame:
        """The group's estimates or, without a group, the quartiles of the subjects'."""
        if self.group is not None:
            return self.group
        quartiles = self.subjects[self.names].quantile([0.25, 0.5, 0.75]).T.rename_axis("parameter")
        return quartiles.set_axis(["lower quartile", "median", "upper quartile"], axis=1)

    def _tables(self) -> list[pd.DataFrame]:
        few = None if self.correlations is None else summaries.main_correlations(self.correlations)
        tables = self.effects, few, self.reliability
        further = [table for table in tables if table is not None and len(table)]
        every = [self.overview(), *(table.set_index(list(table)[:2]) for table in further)]
        return list(map(summaries.for_reading, every))

    @property
    def _footnotes(self) -> list[str]:
        said = [summaries.GROUP_COLUMNS] * (self.group is not None)
        said += [summaries.RANGE_AT_CENTRES] * bool(said and self.model.formulas)
        said += [TYPICAL] * bool(said and self.derived)
        if self.correlations is not None:
            said.append(summaries.correlation_caption(self.correlations))
            if len(self.correlations) > summaries.FEW_CORRELATIONS:
                said[-1] += " All are in fit.correlations."
        return said + self.notes

    def _blocks(self) -> list[display.Block]:
        return [
            display.Block("lead", self.title),
            display.Block("text" if self.converged else "alarm", self.verdict),
            *map(display.table, self._tables()),
            *display.texts("note", self._footnotes),
        ]

"""A table of estimates to paste into a paper."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.comparison.result import Comparison
from qqw_bayes.errors import QqwError
from qqw_bayes.inference.draws import Draws
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.summaries import NATURAL, RANGE_AT_CENTRES, slope_scales

type Row = dict[str, str]

# An SD of 5 on the logit or the log scale reaches all that a parameter could plausibly be.
_SCATTER, _SCATTERED_DRAWS = 5, 200
_LEGEND = {
    "90% interval": "Posterior medians, with central 90% credible intervals. A parameter's row "
    "is for the group's median, with any covariates at their centres.",
    "90% of subjects": "90% of subjects: the range of true values in the population.",
    "pd": "pd: the posterior probability of the more likely sign.",
    "Quartiles": "Quartiles: those of the subjects' own estimates, around their median.",
    "On a bound": "On a bound: the number of subjects whose estimate is a bound.",
}


def estimates_table(result: Fit | Comparison) -> pd.DataFrame:
    """The estimates as a paper prints them: rounded, as text, and with what each one means.

    A hierarchical fit has a row for the group's median of each parameter and of whatever
    `Fit.derive` has added. Then come any effects of formulas, differences between levels or in
    derived quantities, and test-retest reliabilities. Per-subject fits give the median and
    quartiles over subjects. `Fit.group`, `Fit.effects` and `Fit.subjects` have unrounded numbers.

    Parameters
    ----------
    result : Fit or Comparison
        A comparison gives every model's rows, the best first, and before them any refits with
        ``+kernel``.

    Returns
    -------
    DataFrame
        Indexed by ``Parameter``, and for a comparison first by ``Model``. ``attrs["caption"]``
        explains the columns. If a fit has not converged, a column ``Converged`` says so. Take it
        away with ``to_clipboard()``, ``to_csv()`` or ``to_latex(escape=True)``.

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> fit = qb.fit(qb.simulate("rw", "bandit", subjects=8, seed=1), "rw", seed=1)
    >>> table = estimates_table(fit)
    >>> table.loc["alpha", "Meaning"], table.columns.tolist()[1:]
    ('learning rate', ['Median', '90% interval', '90% of subjects'])
    """
    if not isinstance(result, Fit | Comparison):
        raise QqwError(
            f"estimates_table takes the result of fit or compare, not a {type(result).__name__}."
        )
    fits = result.every_fit if isinstance(result, Comparison) else {"": result}
    rows = [{"Model": label} | row for label, fit in fits.items() for row in _rows(fit)]
    table = pd.DataFrame(rows).fillna("")
    if not all(fit.converged for fit in fits.values()):
        table["Converged"] = ["yes" if fits[k].converged else "NO" for k in table["Model"]]
    table = table.set_index(["Model", "Parameter"])
    table = table.loc[:, (table != "").any()]
    caption = [text for name, text in _LEGEND.items() if name in table]
    caption += [RANGE_AT_CENTRES] * any(fit.model.formulas for fit in fits.values())
    table.attrs["caption"] = " ".join(caption)
    return table if isinstance(result, Comparison) else table.droplevel("Model")


def _rows(fit: Fit) -> Iterator[Row]:
    design, slopes = fit.problem.design, slope_scales(fit.problem.design)
    meanings = {p.name: p.meaning for p in design.coefficients.parameters}
    meanings |= {name: _derivation(fit, name) for name in fit.derived}
    if fit.group is None:
        yield from (_over_subjects(fit, name, meanings[name]) for name in fit.names)
        return
    ranges = {
        name: {"90% of subjects": _span(own["subjects_lower"], own["subjects_upper"])}
        for name, own in fit.group.iterrows()
    }
    one_signed = _one_signed(fit)
    for name in (name for name in fit.names if name not in slopes):
        row = _row(name, meanings[name], fit.group.loc[name]) | ranges[name]
        yield row | {"pd": ""} if name in one_signed else row
    effects = [] if fit.effects is None else fit.effects.to_dict("records")
    for own in effects:
        kind = "against the reference" if "=" in own["term"] else "effect per unit"
        kind = "interaction" if ":" in own["term"] else kind
        scale = f", {own['scale']} scale" * (own["scale"] != NATURAL)
        row = _row(f"{own['parameter']}: {own['term']}", kind + scale, own)
        # An effect within subjects is also a slope that each of them has.
        yield row | ranges.get(f"{own['parameter']}:{own['term']}", {})
    # An effect stands for a formula's contrast, unless it is between levels and on a link scale.
    linked = {x["parameter"] for x in effects if "=" in x["term"] and x["scale"] != NATURAL}
    covered = fit.model.formulas.keys() - linked
    contrasts = fit.contrasts().to_dict("records") if fit.has_contrasts else ()
    for own in (x for x in contrasts if x["parameter"] not in covered):
        yield _row(f"{own['parameter']}, {own['contrast']}", "difference of medians", own)
    for own in () if fit.reliability is None else fit.reliability.to_dict("records"):
        name = f"{own['parameter']}, reliability ({own['sessions']})"
        yield _row(name, "test-retest correlation", own)


def _one_signed(fit: Fit) -> list[str]:
    """The derived quantities, such as a product of rates, whose sign the data cannot change.

    They are known by keeping one sign when the draws are scattered over the parameters' ranges.
    """
    if not fit.derived:
        return []
    z = fit.draws.evenly(_SCATTERED_DRAWS)[None]
    units = np.array([[p.link_unit] for p in fit.problem.design.coefficients.parameters])
    z = z + np.random.default_rng(0).normal(0, _SCATTER * units, z.shape)
    with np.errstate(all="ignore"):
        scattered = replace(fit, result=Draws(z)).derived
    signs = {name: np.append(x, fit.median_draws(name)) for name, x in scattered.items()}
    return [name for name, x in signs.items() if not ((x > 0).any() and (x < 0).any())]


def _over_subjects(fit: Fit, name: str, meaning: str) -> Row:
    low, median, high = fit.subjects[name].quantile([0.25, 0.5, 0.75])
    row = {"Quartiles": _span(low, high)} if len(fit.subjects) > 1 else {}
    if not row and fit.method == "mcmc":
        low, high = fit.subjects[[f"{name}_lower", f"{name}_upper"]].iloc[0]
        row["Subject's 90% interval"] = _span(low, high)
    if fit.method != "mcmc" and name not in fit.derived:
        checks = fit.diagnostics
        row["On a bound"] = f"{checks['on_bound'][checks['parameter'] == name].sum():,}"
    return {"Parameter": name, "Meaning": meaning, "Median": _rounded(median, low, high)} | row


def _derivation(fit: Fit, name: str) -> str:
    """Under ``by``, a quantity's name ends in its level."""
    own = [key for key in fit.expressions if name == key or name.startswith(f"{key}[")]
    if not own:
        return "derived in the program"
    text = fit.expressions[max(own, key=len)].strip()
    return "derived" if text in own else text


def _row(name: str, meaning: str, figures: Any) -> Row:
    ends = figures["lower"], figures["upper"]
    row = {"Parameter": name, "Meaning": meaning, "Median": _rounded(figures["median"], *ends)}
    row["90% interval"] = _span(*ends)
    if pd.notna(direction := figures.get("p_direction")):
        row["pd"] = "> 0.999" if direction > 0.999 else f"{direction:.3f}"
    return row


def _rounded(value: float, low: float, high: float) -> str:
    """To two digits of the interval's width, but to no more than three of its larger end."""
    if not math.isfinite(value + low + high):
        return "" if math.isnan(value) else f"{value:.3g}"
    size = max(high - low, abs(low) / 10, abs(high) / 10)
    decimals = max(1 - math.floor(math.log10(size)), int(size < 100)) if size > 1e-7 else 0
    return f"{value:z.{decimals}f}"


def _span(low: float, high: float) -> str:
    return f"[{_rounded(low, low, high)}, {_rounded(high, low, high)}]"

"""The equations that sparse regression finds, and whether they survive as models of a belief."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.comparison.gaps import LARGE
from qqw_bayes.discovery import resampling
from qqw_bayes.discovery.instruments import Instrumented
from qqw_bayes.discovery.library import equation_text
from qqw_bayes.discovery.nulls import simulated_evidence
from qqw_bayes.discovery.refit import SQUARE
from qqw_bayes.discovery.regression import Regression
from qqw_bayes.discovery.rows import regression_rows
from qqw_bayes.discovery.stable_point import QUADRATIC
from qqw_bayes.discovery.verdicts import summarise_nulls
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.workers import Workers
from qqw_bayes.models.model import Model
from qqw_bayes.reproduction import article
from qqw_bayes.reproduction.findings import (
    Figures,
    Part,
    Verdict,
    by_dataset,
    side_by_side,
    within,
    yes_if,
)
from qqw_bayes.reproduction.methods import ARTICLE, NOISES, PUBLISHED, TITLES, with_noise
from qqw_bayes.reproduction.workspace import Tables, Workspace

_SIMULATED_STUDIES = 20
_DRAWS = 300
_RELIABLE = 0.95
_WEIGHTS = ["weight of r", "weight of Q^2"]
_AS_PUBLISHED, _AS_DESCRIBED = "published code", "library in the article's text"


def _measure(work: Workspace) -> Tables:
    figures: Figures = {}
    equations, sizes, duels, nulls = [], {}, {}, {}
    for study in article.STUDIES:
        trials, rng = work.trials(study), np.random.default_rng(work.seed)
        found, clean = Regression(trials, "historical"), regression_rows(trials)
        weights = {str(term): weight for term, weight in found.weights.items()}
        figures[study, PUBLISHED] = {
            "weight of r": weights.get("r", 0),
            "weight of Q^2": weights.get("Q^2", 0),
            "R²": found.published_r2,
            "R² of r - Q alone": Regression(trials, "historical", "rw").published_r2,
        }
        equations += [{"dataset": study} | row for row in _variants(found)]
        grams = resampling.subject_grams(found.table, found.rows.subject)
        sizes[study] = resampling.by_sample_size(grams, found.ridge, found.path.chosen, _DRAWS, rng)
        instrumented = Instrumented(trials, clean, list(found.weights))
        square = instrumented.estimate(clean).loc[str(SQUARE)]
        for noise in NOISES:
            contest = found.contest(fitter=partial(_saved_fit, work, study, noise))
            estimates = contest.fits["qqw"].subjects
            figures[study, noise] = {
                "weight of r": estimates["a"].median(),
                "weight of Q^2": -estimates["b"].median(),
                "weight of Q^2 by instruments": square["estimate"],
                "its SE": square["se"],
            }
            tests = contest.tests.query("model == 'qqw'").set_index("rival")
            duels[study, noise] = tests[["lead", "z"]].assign(
                critical_z=contest.critical_z, supported_model=contest.winner.name
            )
            studies = [
                simulated_evidence(
                    found, instrumented, contest.fits[name], _SIMULATED_STUDIES, rng, Workers()
                ).assign(model=name)
                for name in (*(rival.name for rival in contest.rivals), "qqw")
            ]
            nulls[study, noise] = summarise_nulls(pd.concat(studies, ignore_index=True))
    return {
        "figures": side_by_side(figures),
        "equations": pd.DataFrame(equations),
        "refits": pd.concat(duels, names=["dataset", "method"]).reset_index(),
        "simulated": pd.concat(nulls, names=["dataset", "method"]).reset_index(),
        "sample_size": pd.concat(sizes, names=["dataset"]).reset_index(),
    }


def _variants(found: Regression) -> Iterator[dict[str, str]]:
    for recipe, weights in {
        _AS_PUBLISHED: found.weights,
        _AS_DESCRIBED: Regression(found.trials, "historical", "text").weights,
        "adjacent reports only": Regression(found.trials).weights,
        "reports and outcomes mirrored": found.mirrored_weights,
    }.items():
        yield {
            "recipe": recipe,
            "terms": equation_text(weights),
            "equation": equation_text(weights, numbers=True),
        }


def _saved_fit(
    work: Workspace, study: str, noise: str, _trials: object, model: Model, method: str, **_: Any
) -> Fit:
    """In place of a contest's own fit, which has fewer starts."""
    return work.fit(study, with_noise(model, noise), method)


def _judge(tables: Tables) -> Iterator[Verdict | str]:
    equations = tables["equations"].set_index(["dataset", "recipe"])
    quadratic = f"The reports support the rule {QUADRATIC} over linear ones"
    for study, figures in by_dataset(tables["figures"]):
        terms, equation = equations.loc[study, _AS_PUBLISHED]
        yield Verdict(quadratic, study, PUBLISHED, yes_if(terms == QUADRATIC), equation)
        for noise, duels in (
            tables["refits"].query("dataset == @study").groupby("method", sort=False)
        ):
            z, rival, supported = duels.sort_values("z").iloc[0][["z", "rival", "supported_model"]]
            clear = (duels["z"].abs() > duels["critical_z"]) & (duels["lead"].abs() >= LARGE)
            beaten = (clear & (duels["z"] < 0)).any()
            answer = yes_if(clear.all() and not beaten, unclear_if=not beaten)
            evidence = f"z = {z:.1f} against {rival}, and the supported model is {supported}"
            yield Verdict(quadratic, study, str(noise), answer, evidence)
        yield from _printed_figures(study, figures)
        terms, equation = equations.loc[study, _AS_DESCRIBED]
        claim = "The library that the article's text describes gives this equation"
        yield Verdict(claim, study, PUBLISHED, yes_if(terms == QUADRATIC), equation)
    claim = f"About {article.ENOUGH_SUBJECTS} subjects are enough to find it"
    for study, size, share in tables["sample_size"].itertuples(index=False):
        if size == article.ENOUGH_SUBJECTS:
            evidence = f"{share:.0%} of draws of {size} subjects give the same terms"
            yield Verdict(claim, study, PUBLISHED, yes_if(share >= _RELIABLE), evidence)
    plain = tables["simulated"].query("model == 'rw'")
    for noise, rows in plain.groupby("method", sort=False):
        shares = " and ".join(f"{x.same_equation:.0%} for {x.dataset}" for x in rows.itertuples())
        yield (
            f"Fitted rw learners ({TITLES[str(noise)]}) have no quadratic term. Of studies "
            f"simulated from them, the share with the real data's terms is {shares}."
        )


def _printed_figures(study: str, figures: pd.DataFrame) -> Iterator[Verdict]:
    ours, printed = figures[PUBLISHED], figures[ARTICLE]
    pairs = [article.printed_pair(figure) for figure in _WEIGHTS]
    yield Verdict(
        f"Its weights in the two studies are {pairs[0]} for r, and {pairs[1]} for Q^2",
        study,
        PUBLISHED,
        yes_if(within(ours[_WEIGHTS], printed[_WEIGHTS], 0.01)),
        " and ".join(f"{weight:.3f}" for weight in ours[_WEIGHTS]),
    )
    for figure in ("R²", "R² of r - Q alone"):
        answer = yes_if(within(ours[figure], printed[figure], 0.001))
        claim = f"The {figure} is {article.printed_pair(figure)}"
        yield Verdict(claim, study, PUBLISHED, answer, f"{ours[figure]:.3f}")
    whole, alone = ours[["R²", "R² of r - Q alone"]]
    claim = "The equation explains more of the changes than r - Q alone"
    evidence = f"R² is {whole:.3f} against {alone:.3f}"
    yield Verdict(claim, study, PUBLISHED, yes_if(whole > alone), evidence)


PART = Part(
    "The discovered equations",
    "The published method regresses each change in a report on 20 terms, with the rows and the R² "
    "of the authors' code. Noise in a report enters the next change with a minus sign, whatever "
    "the rule. So the fair method fits the equation as a model of a hidden belief, charges one "
    "unit of log-likelihood for each parameter of each subject, and asks whether it beats every "
    "linear rival in a one-sided test at 5%. It also runs the regression on studies simulated "
    "from those rivals.",
    article.STUDIES,
    {
        "figures": "The equation's weights and fit. Fair weights are the medians of subjects' a "
        "and -b. Instruments free the regression of report noise, and need no model of it.",
        "equations": "The equation under four recipes. Mirroring asks about the other outcome, "
        "which would change the form of a true quadratic.",
        "refits": "The lead of qqw over each linear rival, in charged log-likelihood",
        "simulated": "How often simulated studies give the real data's terms, and their weight "
        "of Q^2 by instruments",
        "sample_size": "How often fewer subjects give the same terms",
    },
    _measure,
    _judge,
)

"""How the fits in this folder were made. It needs release 0.1.0, and no later one will do.

Each NAME.nc is a fit of simulated data, as that release saved it. NAME.json holds what that release
said about it, in plain JSON with null for a blank or an open bound. The chains are too short to
converge, which does not matter here. Never make these files again: every later release must open
them with the same meaning. (mle.nc and hierarchical.nc are older, and have a CSV file instead.)

    python freeze.py FOLDER
"""

import json
import sys
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

import qqw_bayes as qb
from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.simulation.environments import Bandit, Reports, TwoStep

STAN_RULES = {
    "pearce_hall.stan": """
vector rule_step(vector goal, vector value, vector attention, vector kappa) {
  return kappa .* attention .* (goal - value);
}
vector next_attention(vector goal, vector value, vector attention, vector eta) {
  return attention + eta .* (abs(goal - value) - attention);
}
""",
    "vectors.stan": """
vector good_news(vector goal, vector value) {
  return positive_part(goal - value);
}
vector rule_step(vector goal, vector value, vector time, vector up, vector fade) {
  vector[rows(value)] warming = rep_vector(1, rows(value)) - 0.5 * inv(time);
  vector[rows(value)] decay = fade .* square(value);
  return up .* warming .* good_news(goal, value) - guard(decay, value);
}
""",
    "loop.stan": """
vector rule_step(vector goal, vector value, vector up, vector down) {
  vector[rows(value)] moved;
  for (i in 1:rows(value)) {
    if (goal[i] > value[i]) {
      moved[i] = up[i] * (goal[i] - value[i]);
    } else {
      moved[i] = down[i] * (goal[i] - value[i]);
    }
  }
  return moved;
}
""",
}
MLE, MAP = {"method": "mle"}, {"method": "map"}
GROUP = {"method": "mcmc", "chains": 2, "draws": 20, "warmup": 50, "budget": 1}
EACH = GROUP | {"pooling": "none"}
NUTS = {"sampler": "nuts", "target_accept": 0.6}
PUBLISHED = {"preset": "published"}
SCORED_DRAWS = [(0, 0), (0, 19), (1, 7)]


def simulated(model, environment, subjects=3, **settings):
    """Thirty trials each, with a group, an age, a stake that alternates and a changing mood."""
    table = qb.simulate(
        model, environment=environment, subjects=subjects, trials=30, seed=1, **settings
    )
    inputs = ["subject", "block", "trial", "context", "state1", "left1", "choice", "choice1"]
    inputs += ["state2", "choice2", "outcome", "outcome_unchosen", "report"]
    table = table[[name for name in inputs if name in table]]
    person = pd.factorize(table["subject"])[0]
    return table.assign(
        group=np.where(person % 2, "patient", "control"),
        age=10 + 1.5 * person**2,
        stake=np.where(table["trial"] % 2, 1, 5),
        mood=np.random.default_rng(1).normal(size=len(table)).round(2),
    )


def blanked(table, **rows):
    return table.assign(**{c: table[c].mask(table.index.isin(own)) for c, own in rows.items()})


def tables():
    """The tables by name. In each, the third subject leaves early, before any second block."""
    read = {}

    def add(name, table, **reading):
        table = table.drop(index=range(74, 90))
        read[name] = qb.read_trials(table, **reading)

    reports = simulated("qqw", Reports(drift=0.1, blocks=2), subjects=4)
    reports.loc[[4, 5, 40], "report"], reports.loc[[9, 33], "report"] = 1.0, 0.0
    add("reports", blanked(reports, report=[1, 6, 7, 15, 45], outcome=[11, 38]))

    choices = simulated("rw", Bandit([[0.2, 0.8], [0.7, 0.3]], blocks=2), subjects=4)
    choices = blanked(choices, choice=[2, 15, 37], outcome=[2, 15, 37, 8, 41])
    add("choices", choices)
    add("signed", choices.assign(outcome=2 * choices["outcome"] - 1), signed_outcomes=True)
    add("recoded", choices.assign(outcome=2 * choices["outcome"] - 1))
    add("three", blanked(simulated("rw", Bandit(options=3)), choice=[5], outcome=[5, 20]))
    add("feedback", simulated("rw", Bandit([0.3, 0.7], unchosen_feedback=True)))
    points = simulated("rw", Bandit([0.4, 0.6], noise=0.1, scale=100))
    add("points", points.assign(outcome=points["outcome"].round().clip(20, 80)))
    payoffs = np.random.default_rng(1).choice([100, 50, -25, -250], 90, p=[0.4, 0.3, 0.2, 0.1])
    add("losses", points.assign(outcome=payoffs))

    steps = simulated("rw", TwoStep(sides=True, blocks=2), subjects=4)
    steps = blanked(steps, choice1=[3], state2=[3], choice2=[3, 42], outcome=[3, 42, 20])
    add("steps", steps)
    add("signed_steps", steps.assign(outcome=2 * steps["outcome"] - 1), signed_outcomes=True)
    add("certain", simulated("rw+weighted", TwoStep(deterministic=True, sides=True)))
    add("crowd", simulated("rw+weighted", TwoStep(), subjects=8))
    return read


def cases():
    """Each fit's name, table, model and settings."""
    pearce_hall = qb.Rule.from_stan("pearce_hall.stan", typical={"attention0": 0.8})
    drifting = qb.Rule.from_equation("a*(r - Q) + c", bounds={"c": (-0.2, 0.2)})
    timed = "[a*exp(-t/tau)*r - b*abs(Q)^p]"
    branched = "[up*max(r - Q, 0) + down*min(r - Q, 0)]"
    constrained = {
        "fixed": {"kernel_rate": 0.4},
        "bounds": {"beta": (0.5, 20)},
        "priors": {"alpha": "beta(2, 5)", "kernel_weight": "normal(0.5, 1)"},
    }
    between = {
        "formulas": {"beta": "~ C(group, 'patient') + age"},
        "priors": {"beta:age": "normal(0, 0.05)", "alpha_spread": "exponential(2)"},
    }
    return {
        "report_rw": ("reports", "rw+gain+bias", MLE),
        "report_rw_decay": ("reports", "rw_decay+iid", MLE | {"free": ["alpha"]}),
        "report_rw_asym": ("reports", "rw_asym+logit", MAP),
        "report_qqw": ("reports", "qqw+probability", MLE),
        "report_qqw_free_exponent": ("reports", "qqw_free_exponent+iid+logit", MAP),
        "report_linear": ("reports", "linear+gain", MLE),
        "report_kalman": ("reports", "kalman", MAP),
        "report_kalman_probability": ("reports", "kalman+probability+bias", MAP),
        "report_by_q0": ("reports", "rw", MLE | {"by": {"q0": "block", "sigma": "stake"}}),
        "report_equation": ("reports", drifting, MLE),
        "report_equation_logit": ("reports", timed + "+logit", MAP),
        "report_stan_vectors": ("reports", "vectors.stan", MAP),
        "report_preset": ("reports", "qqw", MAP | PUBLISHED),
        "report_preset_group": ("reports", "qqw", GROUP | PUBLISHED),
        "report_retest": ("reports", "rw", GROUP | {"retest": "block", "fixed": {"q0": 0.4}}),
        "report_nuts_each": ("reports", "rw+iid", EACH | NUTS),
        "bandit_rw": ("choices", "rw+kernel+bias+lapse", MAP),
        "bandit_rw_decay": ("choices", "rw_decay+lapse", MLE),
        "bandit_rw_asym": ("feedback", "rw_asym+bias", MLE),
        "bandit_qqw": ("three", "qqw+kernel+bias+lapse", MAP),
        "bandit_qqw_free_exponent": ("signed", "qqw_free_exponent", MAP),
        "bandit_linear": ("losses", "linear", MAP),
        "bandit_kalman": ("feedback", "kalman", MAP),
        "bandit_random": ("three", "random", MLE),
        "bandit_wsls": ("losses", "wsls", MLE),
        "bandit_wsls_points": ("points", "wsls", MLE),
        "bandit_kernel": ("choices", "kernel", MLE),
        "bandit_signed": ("signed", "rw_asym", MLE),
        "bandit_recoded": ("recoded", "rw", MLE),
        "bandit_losses": ("losses", "rw", MAP),
        "bandit_points": ("points", "rw", MAP),
        "bandit_free_q0": ("losses", "rw", MAP | {"free": ["q0"]}),
        "bandit_fixed_q0": ("points", "rw", MAP | {"fixed": {"q0": 0.25}}),
        "bandit_by_q0": ("signed", "rw", MAP | {"free": ["q0"], "by": {"q0": "block"}}),
        "bandit_constrained": ("choices", "rw+kernel", MAP | constrained),
        "bandit_preset": ("signed", "qqw+kernel", MAP | PUBLISHED),
        "bandit_equation": ("signed", timed + "+kernel", MAP),
        "bandit_stan_state": ("choices", pearce_hall, MAP),
        "bandit_stan_vectors": ("signed", "vectors.stan+bias", MAP),
        "bandit_stan_loop": ("feedback", "loop.stan", MLE),
        "bandit_losses_each": ("losses", "rw", EACH | {"free": ["q0"]}),
        "bandit_points_group": ("points", "qqw", GROUP),
        "bandit_between": ("signed", "rw", GROUP | between),
        "bandit_every_trial": ("choices", "rw", GROUP | {"formulas": {"alpha": "~ mood"}}),
        "bandit_by_group": ("choices", "rw", GROUP | {"by": {"alpha": "block"}}),
        "bandit_nuts_group": ("choices", "rw", GROUP | NUTS | {"correlated": True}),
        "two_step_rw": ("steps", "rw", MLE),
        "two_step_rw_decay": ("steps", "rw_decay+side", MAP | {"burn_in": 3}),
        "two_step_rw_asym": ("steps", "rw_asym+weighted", MAP | {"transition": 0.8}),
        "two_step_qqw": ("certain", "qqw+weighted+side", MLE | {"by": {"w": "stake"}}),
        "two_step_qqw_free_exponent": ("signed_steps", "qqw_free_exponent", MAP),
        "two_step_linear": ("certain", "linear", MAP),
        "two_step_kalman": ("steps", "kalman", MAP),
        "two_step_free_q0": ("signed_steps", "rw", MAP | {"free": ["q0"]}),
        "two_step_preset": ("steps", "qqw", MAP | PUBLISHED),
        "two_step_preset_weighted": ("certain", "rw+weighted+side", MAP | PUBLISHED),
        "two_step_equation": ("steps", branched + "+weighted", MAP),
        "two_step_stan_state": ("steps", pearce_hall, MAP),
        "two_step_group": ("steps", "rw", GROUP | {"formulas": {"beta_mb": "~ age"}}),
        "two_step_points_each": ("certain", "rw", EACH),
        "two_step_within": (
            "crowd",
            "rw+weighted",
            GROUP | {"formulas": {"w": "~ group * C(stake)"}, "correlated": True},
        ),
    }


def plain(values):
    array = np.asarray(values)
    if array.dtype.kind == "f":
        return np.where(np.isfinite(array), array, None).tolist()
    return array.tolist()


def columns(table):
    table = table.reset_index() if table.index.name else table
    return {name: plain(column) for name, column in table.items()}


def described(parameter):
    def prior(of):
        return [of.prior.family, *map(float, of.prior.arguments)]

    return {
        "bounds": plain([float(parameter.lower), float(parameter.upper)]),
        "fixed": parameter.value,
        "above": parameter.above,
        "prior": prior(parameter),
        "spread_prior": prior(parameter.spread),
    }


def log_likelihood(fit):
    """Each scored row's term, at the optimum or at a few draws."""
    problem = fit.problem
    draws = SCORED_DRAWS if fit.method == "mcmc" else [(0, 0)]
    inputs = fit.inputs()[[chain * GROUP["draws"] + draw for chain, draw in draws]]
    scored = fit.trials.table.iloc[problem.rows["row"][problem.rows["n_obs"] > 0]]
    return {
        "chain_and_draw": draws,
        "row": plain(scored.index),
        "subject": plain(scored["subject"]),
        "terms": plain(Likelihood(problem).pointwise(inputs).reshape(len(draws), -1)),
    }


def expected(fit):
    model, design, scale = fit.model, fit.problem.design, fit.trials.outcome_scale
    share = model.parameters["q0"].value if model.rule else None
    results = {
        name: getattr(fit, name)
        for name in ("subjects", "group", "effects", "correlations", "reliability")
    }
    results["contrasts"] = fit.contrasts() if fit.has_contrasts else None
    regressors = qb.regressors(fit).drop(columns=["subject", "block", "trial"])
    regressors = regressors.filter(regex=r"(?<!_sd)(?<!_lower)(?<!_upper)$")
    priors = design.group_parameters().parameters[len(design.owners) :]
    return {
        "model": model.name,
        "task": model.task,
        "method": fit.method,
        "pooling": fit.pooling,
        "outcome_scale": scale,
        # In the outcomes' units. Where q0 is free, it is a share of the outcome scale.
        "start": None if share is None else share * scale,
        # As declared, for outcomes of 0 and 1.
        "parameters": {name: described(p) for name, p in model.parameters.items()},
        # As fitted, with defaults that follow the outcome scale.
        "coefficients": {p.name: described(p) for p in design.coefficients.parameters},
        "effect_priors": {p.name: described(p)["prior"] for p in priors},
        **{
            group: {name: plain(values) for name, values in fit.idata[group].data_vars.items()}
            for group in ("posterior", "log_prior")
            if group in fit.idata.children
        },
        "tables": {name: columns(table) for name, table in results.items() if table is not None},
        "log_likelihood": log_likelihood(fit),
        "regressors": columns(regressors.round(10).rename_axis("row")),
    }


def freeze(folder):
    for name, code in STAN_RULES.items():
        Path(name).write_text(code)
    read = tables()
    for name, (table, model, settings) in cases().items():
        if (folder / f"{name}.json").exists():
            continue
        fit = qb.fit(read[table], model, seed=1, cores=1, progress=False, **settings)
        record = expected(fit)
        fit.save(folder / f"{name}.nc")
        lines = [f"{json.dumps(k)}: {json.dumps(v, allow_nan=False)}" for k, v in record.items()]
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
        print(name, flush=True)


if __name__ == "__main__":
    if qb.__version__ != "0.1.0":
        sys.exit(f"This needs qqw-bayes 0.1.0, not {qb.__version__}.")
    warnings.simplefilter("ignore", qb.ConvergenceWarning)
    destination = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        freeze(destination)

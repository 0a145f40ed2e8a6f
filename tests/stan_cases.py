"""Models on irregular tables, each as a Stan program with the densities that it should have."""

import numpy as np
from random_tables import MODELS, random_table
from scipy import linalg, stats

import qqw_bayes as qb
from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.models.parameters import Links
from qqw_bayes.models.posterior import posterior_program
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.program import names_in_program

N_POINTS = 3
_LENGTHS = (70, 90, 65)
# Not the first, so that its trials must be found among the others'.
_SUBJECT = 1


def _offers(table, rng):
    offers = rng.permuted(np.tile([1, 2, 3, 4], (len(table), 1)), axis=1)
    chosen = np.where(table["choice"] == 1, offers[:, 0], offers[:, 1])
    choice = np.where(table["choice"].notna(), chosen, np.nan)
    unchosen = np.where(np.isnan(choice), np.nan, rng.choice([0, 7, np.nan], len(table)))
    return table.assign(
        option1=offers[:, 0],
        option2=offers[:, 1],
        choice=choice,
        forced=1 * (rng.random(len(table)) < 0.15),
        outcome=table["outcome"] * rng.integers(1, 10, len(table)),
        outcome_unchosen=unchosen,
    )


def _one_choice(table, rng):
    start = rng.integers(1, 3, len(table))
    return table.drop(columns="choice2").assign(state2=table["choice1"], state1=start)


# By kind of table: its task, its number of options, and what sets it apart.
TABLES = {
    "report": ("report", 2, None),
    "bandit": ("bandit", 2, None),
    "eight arms": ("bandit", 8, None),
    "offers": ("bandit", 2, _offers),
    "two_step": ("two_step", 2, None),
    "one choice": ("two_step", 2, _one_choice),
}

LIKELIHOODS = [
    *((kind, name, {}) for kind, name in MODELS),
    ("offers", "kalman+kernel+bias+lapse", {}),
    ("offers", "qqw", {}),
    ("offers", "wsls", {}),
    ("offers", "random", {}),
    ("eight arms", "rw_asym+kernel", {}),
    ("one choice", "qqw+weighted+side", {"by": {"w": "stake"}}),
    ("two_step", "kalman+side", {"burn_in": 4, "free": ["q0"], "by": {"volatility0": "stake"}}),
    ("report", "rw+gain", {"by": dict.fromkeys(("sigma", "autocorrelation", "q0"), "stake")}),
    ("bandit", "rw", {"formulas": {"alpha": "~ stake", "beta": "~ dose"}}),
    ("bandit", "a*r - b*max(Q, 0.1)^p*exp(-t/tau) + c*tanh(Q^2)", {"fixed": {"c": 0.1}}),
]

_FAMILIES = {"q0": "beta(2, 3)", "gain": "gamma(2, 2)", "sigma": "lognormal(-2, 1)"}
_FAMILIES |= {"bias": "uniform(-0.5, 1)", "alpha": "normal(0.2, 0.3)"}
_FAMILIES |= {"autocorrelation": "link_normal(6, 2)", "alpha_spread": "exponential(2)"}
_ONE_SIDED = {"bias": (None, 2), "kernel_weight": (-1.5, None), "beta": (0.5, None)}
_ONE_SIDED_PRIORS = {"bias": "normal(1, 2)", "beta": "exponential(0.3)"}
POSTERIORS = [
    ("report", "qqw", {"preset": "published"}),
    ("report", "rw+gain+bias", {"priors": _FAMILIES}),
    ("offers", "rw+kernel+bias", {"bounds": _ONE_SIDED, "fixed": {"alpha": 1 / 3}}),
    ("bandit", "rw+kernel+bias", {"bounds": _ONE_SIDED, "priors": _ONE_SIDED_PRIORS}),
    ("two_step", "kalman", {"preset": "published"}),
    ("one choice", "rw+weighted", {"preset": "published", "by": {"w": "stake"}}),
]
GROUPS_ONLY = [
    ("bandit", "rw", {"formulas": {"beta": "~ stake + age"}}),
    ("bandit", "rw", {"formulas": {"beta": "~ stake + age"}, "correlated": False}),
    ("bandit", "random", {"formulas": {"p_first": "~ age"}}),
    ("bandit", "rw", {"retest": "block"}),
]


def problem_of(kind, name, settings):
    (task, n_options, change), rng = TABLES[kind], np.random.default_rng(1)
    table = random_table(task, lengths=_LENGTHS, n_options=n_options)
    table["dose"] = rng.normal(size=len(table))
    table["age"] = np.repeat([20, 31, 25], _LENGTHS)
    trials = qb.read_trials(change(table, rng) if change else table, quiet=True)
    return Problem(trials, qb.Model(name, task, **settings))


def _from_prior(links, rng, n_subjects):
    shares = rng.uniform(0.2, 0.8, (N_POINTS, len(links.names), n_subjects))
    return links.each("prior_quantile", shares)


def _one_subject(problem):
    """Coefficients, the values of the program's parameters, and the kernel's log-likelihoods."""
    z = _from_prior(problem.design.coefficients, np.random.default_rng(2), len(_LENGTHS))
    likelihood, names = Likelihood(problem), names_in_program(problem.model)
    inputs, owners, points = likelihood.inputs_of(z), np.array(problem.design.input_owners), {}
    for name in problem.model.free:
        own = inputs[:, owners == name, _SUBJECT]
        points[names[name]] = own if name in problem.model.varying else own[:, 0]
    return z, points, likelihood(inputs)[:, _SUBJECT]


def likelihood_case(problem):
    """Its (code, data, points), and the kernel's log-likelihoods there."""
    _, points, expected = _one_subject(problem)
    return (problem.code, problem.data(np.array([_SUBJECT])), points), expected


def subject_case(problem):
    """As `likelihood_case`, with Python's priors, as densities on the parameters' own scales."""
    (z, points, expected), links = _one_subject(problem), problem.design.coefficients
    prior = links.log_prior(z) - links.each("log_slope", z).sum(axis=1)
    return (*posterior_program(problem, "none", _SUBJECT), points), expected + prior[:, _SUBJECT]


def group_case(problem):
    """As `subject_case`, with SciPy's normal for the group and hints that change the scale."""
    design, rng, n_subjects = problem.design, np.random.default_rng(3), len(_LENGTHS)
    effects = design.group_parameters()
    spreads = Links([x.spread for x in design.coefficients.parameters])
    effect, log_spread = _from_prior(effects, rng, 1), _from_prior(spreads, rng, 1)
    z = _from_prior(design.coefficients, rng, n_subjects)
    expected = effects.log_prior(effect)[:, 0] + spreads.log_prior(log_spread)[:, 0]
    expected += Likelihood(problem).of_coefficients(z).sum(axis=1)

    location, size = np.zeros(z.shape), design.block_size
    for k, (coefficient, own) in enumerate(design.effects):
        location[:, coefficient] += effect[:, k] * own.regressor
    roots = np.tril(rng.uniform(0.2, 1, (N_POINTS, z.shape[1] // size, size, size)))
    roots /= np.linalg.norm(roots, axis=-1, keepdims=True)
    # The density of a Cholesky factor, from Lewandowski, Kurowicka and Joe (2009).
    powers = size - np.arange(1, size + 1) + 2 * design.lkj_shape - 2
    expected += (powers * np.log(np.diagonal(roots, axis1=-2, axis2=-1))).sum(axis=(1, 2))
    for i in range(N_POINTS):
        root = np.exp(log_spread[i]) * linalg.block_diag(*roots[i])
        expected[i] += stats.multivariate_normal.logpdf(
            (z - location)[i].T, cov=root @ root.T
        ).sum()

    hint, shift = rng.uniform(0, 2, (2, *z.shape[1:]))
    precision = np.exp(-2 * log_spread)
    width = (hint + precision) ** -0.5
    points = {
        "effect": effect[..., 0],
        "log_spread": log_spread[..., 0],
        "standardised": z / width - width * (shift + precision * location),
    } | ({"correlation_root": roots} if design.correlated else {})
    code, data = posterior_program(problem, "hierarchical")
    data |= {"hint_precision": hint.tolist(), "hint_shift": shift.tolist()}
    return (code, data, points), expected + np.log(width).sum(axis=(1, 2))

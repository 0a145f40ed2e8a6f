"""A program's parameters, their priors, and what it derives from them."""

import numpy as np
import pytest
from own_programs import DATA, LEARN, PRIORS, SCORE, STYLES, chances, looping, study, terms
from scipy import special, stats

import qqw_bayes as qb

pytestmark = pytest.mark.usefixtures("unoptimised")

RAW = f"""{DATA} parameters {{ real a; real b; }}
transformed parameters {{ real<lower=0, upper=1> alpha; real beta = exp(b); alpha = Phi(a); }}
model {{ a ~ std_normal(); target += normal_lpdf(b | 1, 0.5) - normal_lccdf(-9 | 1, 0.5);
  vector[2] Q = [0, 0]'; for (t in 1:N) {{ {SCORE} {LEARN} }} }}
generated quantities {{ real temperature = 1 / beta; real noise = normal_rng(0, 1); }}"""


def with_priors(text, parameters=None):
    code = STYLES["tilde"].replace(PRIORS, text)
    return code.replace("real<lower=0> beta;", parameters) if parameters else code


@pytest.mark.parametrize(
    ("text", "declared", "expected"),
    [
        ("beta ~ cauchy(0, 5);", None, stats.halfcauchy(0, 5)),
        ("beta ~ student_t(3, 2, 0.1);", "real beta;", stats.t(3, 2, 0.1)),
        ("beta ~ inv_gamma(3, 2);", None, stats.invgamma(3, 0, 2)),
        ("target += -square(beta - 50) / 2;", None, stats.norm(50)),
        (
            "real root = sqrt(beta); root ~ exponential(1); target += -log(root);",
            None,
            stats.weibull_min(0.5),
        ),
        (
            "beta ~ normal(log(9), 2 * 0.5) T[0, ];",
            None,
            stats.truncnorm(-np.log(9), np.inf, np.log(9)),
        ),
        ("beta ~ beta_proportion(0.25, 8);", "real beta;", stats.beta(2, 6)),
    ],
)
def test_any_prior_of_one_parameter_is_kept(saved, text, declared, expected):
    beta = qb.Model(saved(with_priors(text, declared))).parameters["beta"]
    values = expected.ppf(np.linspace(0.001, 0.999, 300))
    assert np.ptp(beta.log_prior_as_written(values) - expected.logpdf(values)) < 0.005


@pytest.mark.parametrize("sampler", ["blocked", "nuts"])
def test_the_posterior_under_such_a_prior_is_that_of_quadrature(saved, sampler):
    table, grid = study(1), np.linspace(0.005, 25, 1500)
    lead = special.logit(chances(table, 0.4, 1)) * (2 * table["choice"].to_numpy() - 3)
    log_density = special.log_expit(np.outer(grid, lead)).sum(1) + stats.cauchy.logpdf(grid, 1, 0.3)
    weight = special.softmax(log_density)
    path = saved(with_priors("beta ~ cauchy(1, 0.3);"))
    draws = qb.fit(table, path, fixed={"alpha": 0.4}, sampler=sampler, seed=1).idata.posterior[
        "beta"
    ]
    sd = np.sqrt(weight @ (grid - weight @ grid) ** 2)
    assert float(draws.mean()) == pytest.approx(weight @ grid, abs=0.12 * sd)
    assert float(draws.std()) == pytest.approx(sd, rel=0.15)


def test_a_parameter_without_a_prior_gets_a_stated_weak_one(saved):
    fit = qb.fit(study(), saved(with_priors("")), "map", seed=1)
    assert any("alpha ~ uniform(0, 1); beta ~ link_normal(0, 2)" in note for note in fit.notes)
    given = qb.fit(
        study(),
        saved(with_priors("")),
        "map",
        priors={"alpha": "beta(2, 2)", "beta": "gamma(4, 1)"},
        seed=1,
    )
    written = qb.fit(study(), saved(STYLES["tilde"]), "map", seed=1)
    np.testing.assert_allclose(
        given.subjects[["alpha", "beta"]], written.subjects[["alpha", "beta"]], rtol=1e-3
    )


def test_derived_parameters_stand_beside_the_raw_ones(saved):
    fit = qb.fit(study(6), saved(RAW), seed=1)
    assert fit.group.index.tolist() == ["a", "b", "alpha", "beta", "temperature"]
    assert [ax.get_xlabel() for ax in qb.plot.posteriors(fit).axes] == fit.group.index.tolist()
    np.testing.assert_allclose(fit.derive(one="beta * temperature").subjects["one"], 1)
    posterior = fit.idata.posterior
    np.testing.assert_allclose(posterior["alpha"], special.ndtr(posterior["a"]))
    np.testing.assert_allclose(
        fit.subjects["temperature_upper"], np.exp(-fit.subjects["b_lower"]), rtol=1e-3
    )
    ends = ["median", "lower", "upper"]
    np.testing.assert_allclose(
        fit.group.loc["beta", ends].astype(float),
        np.exp(fit.group.loc["b", ends].astype(float)),
        rtol=1e-3,
    )
    wide = ["subjects_lower", "subjects_upper"]
    np.testing.assert_allclose(
        np.log(fit.group.loc["beta", wide].astype(float)),
        fit.group.loc["b", wide].astype(float),
        atol=0.1,
    )


def test_what_is_derived_before_the_loop_follows_each_trials_condition(saved):
    table = study().assign(cue=lambda x: np.where(x["trial"] % 3, "x", "y"))
    point = {"a[cue=x]": -1, "a[cue=y]": 0.5, "b": 1}
    alpha = special.ndtr(table["cue"].map({"x": -1, "y": 0.5}))
    expected = terms(table, alpha, np.e).groupby(table["subject"]).sum()
    np.testing.assert_allclose(
        qb.log_likelihood(table, saved(RAW), point, by={"a": "cue"}), expected
    )
    fitted = qb.fit(table, saved(RAW), "map", by={"a": "cue"}, seed=1).subjects
    np.testing.assert_allclose(fitted["alpha[cue=y]"], special.ndtr(fitted["a[cue=y]"]))


@pytest.mark.parametrize("style", ["tilde", "removed syntax", "vectorised", "previous trial"])
def test_retest_runs_the_program_once_for_each_session(saved, style):
    table = study(4).assign(session=lambda x: 1 + (x["trial"] > 17))
    point = {"alpha[session=1]": 0.2, "alpha[session=2]": 0.6, "beta": 2}
    model, alpha = qb.Model(saved(STYLES[style]), retest="session"), 0.4 * table["session"] - 0.2
    expected = terms(table, alpha, 2).groupby(table["subject"]).sum()
    np.testing.assert_allclose(qb.log_likelihood(table, model, point), expected)
    drawn = qb.simulate(model, environment=table, parameters=point, seed=1)
    np.testing.assert_allclose(np.log(drawn["choice_probability"]), terms(drawn, alpha, 2))


def test_a_vector_has_a_name_for_each_element(saved):
    code = (
        with_priors("alpha ~ beta(2, 3);", "real<lower=0> beta;")
        .replace("real<lower=0, upper=1> alpha", "vector<lower=0, upper=1>[2] alpha")
        .replace("alpha *", "alpha[choice[t]] *")
    )
    model, table = qb.Model(saved(code), priors={"alpha[2]": "beta(1, 4)"}), study(2)
    assert {k: str(p.prior) for k, p in model.parameters.items() if k != "beta"} == {
        "alpha[1]": "beta(2, 3)",
        "alpha[2]": "beta(1, 4)",
    }
    expected = (
        terms(table, np.where(table["choice"] == 1, 0.2, 0.7), 2).groupby(table["subject"]).sum()
    )
    for point in ({"alpha": [0.2, 0.7]}, {"alpha[1]": 0.2, "alpha[2]": 0.7}):
        np.testing.assert_allclose(qb.log_likelihood(table, model, point | {"beta": 2}), expected)
    fit = qb.fit(table, model.replace(priors={}), "mle", fixed={"alpha[1]": 0.2}, seed=1)
    np.testing.assert_allclose(
        qb.log_likelihood(table, fit.model, fit.subjects), fit.subjects["log_lik"]
    )


def test_a_bound_from_the_data_becomes_a_share_of_its_range(saved):
    code = with_priors("", "real<lower=0, upper=most> beta;").replace("int N;", "int N; real most;")
    table = study().assign(most=lambda x: x["subject"].map({"s0": 0.5, "s1": 0.7, "s2": 40}))
    fit = qb.fit(table, saved(code), "mle", seed=1)
    np.testing.assert_allclose(fit.subjects["beta"], fit.subjects["beta_share"] * [0.5, 0.7, 40])
    np.testing.assert_allclose(fit.subjects["beta"][:2], [0.5, 0.7], rtol=1e-3)
    for values in (fit.subjects, fit.subjects[["alpha", "beta"]]):
        np.testing.assert_allclose(
            qb.log_likelihood(table, saved(code), values), fit.subjects["log_lik"]
        )
    with pytest.raises(qb.QqwError, match="most"):
        qb.simulate(saved(code))


def test_a_simplex_keeps_its_dirichlet_prior(saved):
    code = with_priors("w ~ dirichlet([2, 3, 4]');", "simplex[3] w;").replace(
        "beta * Q", "(w[1] + 9 * w[3]) * Q"
    )
    model, shares = qb.Model(saved(code)), np.linspace(0.01, 0.9, 50)
    for name, expected in (("w_share[1]", stats.beta(2, 7)), ("w_share[2]", stats.beta(3, 4))):
        assert (
            np.ptp(model.parameters[name].log_prior_as_written(shares) - expected.logpdf(shares))
            < 0.005
        )
    found = qb.log_likelihood(study(1), model, {"alpha": 0.3, "w": [0.2, 0.3, 0.5]})
    assert found.item() == pytest.approx(terms(study(1), 0.3, 4.7).sum())


def test_a_bound_on_a_transformed_parameter_rules_values_out(saved):
    path = saved(RAW.replace("real beta", "real<upper=3> beta"))
    assert np.isfinite(qb.log_likelihood(study(1), path, {"a": 0, "b": 1}).item())
    with pytest.warns(RuntimeWarning, match="minus infinity"):
        assert qb.log_likelihood(study(1), path, {"a": 0, "b": 1.2}).item() == -np.inf


def test_a_formula_finds_a_group_effect(saved):
    path, design = saved(looping(SCORE + LEARN)), {"formulas": {"beta": "~ group"}}
    population = {"alpha": 0.4, "beta": 3, "beta:group=b": 0.9, "beta_spread": 0.2}
    table = qb.simulate(
        path, subjects=24, covariates={"group": ["a", "b"]}, population=population, seed=1, **design
    )
    effect = qb.fit(table, path, seed=1, **design).effects.iloc[0]
    assert 0 < effect["lower"] < 0.9 < effect["upper"]


LATE_ERROR = looping(
    "if (t > 1) Q[choice[t - 1]] += alpha * error[t - 1];"
    f"{SCORE} error[t] = reward[t] - Q[choice[t]];",
    "vector[N] error;",
)
LATE_RAW = RAW.replace(LEARN, "").replace(
    SCORE, f"if (t > 1) {LEARN.replace('[t]', '[t - 1]')}{SCORE}"
)


@pytest.mark.parametrize(
    "code",
    [STYLES["previous trial"], STYLES["next trial"], LATE_ERROR, LATE_RAW],
    ids=["previous", "next", "stored error", "raw"],
)
def test_learning_from_the_last_trial_has_that_trials_condition(saved, code):
    table = study(1).assign(kind=np.random.default_rng(0).choice(["x", "y"], 40))
    by = dict.fromkeys(qb.Model(saved(code)).free, "kind")
    found = qb.fit(table, saved(code), "map", by=by, seed=1).subjects.iloc[0]
    alpha, beta = ([found[f"{x}[kind={k}]"] for k in table["kind"]] for x in ("alpha", "beta"))
    assert found["log_lik"] == pytest.approx(terms(table, alpha, beta).sum())


def test_the_constant_of_a_truncated_prior_is_no_part_of_the_likelihood(saved):
    prior = "target += normal_lpdf(beta | 0, max(reward)) - normal_lccdf(0 | 0, max(reward));"
    found = qb.log_likelihood(study(1), saved(with_priors(prior)), {"alpha": 0.3, "beta": 2})
    assert found.item() == pytest.approx(terms(study(1), 0.3, 2).sum())

"""Formulas as people write them, on tables as people have them."""

import numpy as np
import pandas as pd
import pytest
from messages import one_names
from prior_fits import prior_fit, study
from scipy import stats

import qqw_bayes as qb

AGE = "age in years"


@pytest.fixture(scope="module")
def table():
    return study()


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("~ arm", ["arm=low", "arm=placebo"]),
        ("~ C(arm, 'placebo')", ["arm=high", "arm=low"]),
        ('beta ~ C(arm, Treatment(reference="placebo"))', ["arm=high", "arm=low"]),
        ("C(arm, contr.treatment(base='low'))", ["arm=high", "arm=placebo"]),
        ("~ C(block, 3)", ["block=1", "block=2"]),
        ("~ C(stake, ref=5) * `age in years`", [AGE, "stake=1", f"stake=1:{AGE}"]),
        ("~ (block + stake)**2", ["block", "stake", "block:stake"]),
    ],
)
def test_terms_are_named_and_take_the_reference_asked_for(table, formula, terms):
    assert prior_fit(table, formulas={"beta": formula}).effects["term"].tolist() == terms


@pytest.mark.parametrize("seed", range(3))
def test_every_trial_gets_its_subjects_line_even_with_conditions_missing(table, seed):
    table = table.sample(frac=0.8, random_state=seed).query("subject != '2' or block != 3")
    fit = prior_fit(table, formulas={"beta": "~ C(block) * stake + trial"})
    rows = fit.trials.table
    own = fit.idata["posterior"].dataset.isel(chain=0, draw=0).sel(subject=list(rows["subject"]))
    x = {k: rows[k] - rows.groupby("subject")[k].mean().mean() for k in ("stake", "trial")}
    for block in (2, 3):
        x[f"block={block}"] = (rows["block"] == block) - 1 / 3
        x[f"block={block}:stake"] = x[f"block={block}"] * x["stake"]
    expected = own["beta"].values * np.exp(sum(own[f"beta:{k}"].values * v for k, v in x.items()))
    found = fit.inputs()[
        0, 1 + fit.problem.design.expansions["beta"].level, fit.problem.rows["subject"]
    ]
    assert found == pytest.approx(expected.to_numpy())
    assert one_names(fit.notes, 2, "level", '"block"')


def test_a_covariates_unit_changes_its_effect_and_nothing_else(table):
    formulas = {"beta": "~ `age in years` * stake"}
    years = prior_fit(table, formulas=formulas)
    other = table.assign(**{AGE: 12 * table[AGE] + 1e4, "stake": table["stake"] / 100})
    months = prior_fit(other, formulas=formulas)
    factors = [1 / 12, 100, 100 / 12]
    assert months.effects["upper"].tolist() == pytest.approx(years.effects["upper"] * factors)
    # Draws from a prior come from a table of its quantiles, which is good to about 1e-4.
    assert months.inputs() == pytest.approx(years.inputs(), rel=1e-3)


def test_priors_on_effects_are_in_the_users_units_and_survive_saving(table, tmp_path):
    effects = {f"beta:{AGE}": (0.02, 0.01), "beta:stake": (-0.1, 0.2), "beta:site=a/b": (1, 0.5)}
    priors = {name: f"normal{arguments}" for name, arguments in effects.items()}
    priors["beta:stake_spread"] = "exponential(20)"
    formulas = {"beta": "~ `age in years` + site + stake"}
    fit = prior_fit(table, 4000, formulas=formulas, priors=priors)
    mean, sd = np.array([effects[k] for k in (f"beta:{AGE}", "beta:site=a/b", "beta:stake")]).T
    assert (np.abs(fit.effects["mean"] - mean) < 0.06 * sd).all()
    assert fit.effects["sd"].tolist() == pytest.approx(sd, rel=0.05)
    spread = fit.idata["posterior"]["beta:stake_spread"].to_numpy()
    assert spread.mean() == pytest.approx(1 / 20, rel=0.06)
    written = fit.idata["log_prior"]["beta:stake_spread"].to_numpy()
    assert written == pytest.approx(stats.expon.logpdf(spread, scale=1 / 20))

    fit.save(tmp_path / "fit.nc")
    loaded = qb.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.contrasts(), fit.contrasts())
    assert loaded.idata["log_prior"].dataset.equals(fit.idata["log_prior"].dataset)
    assert loaded.model.replace(formulas={}).settings["priors"] == {}


def test_the_notes_say_how_columns_were_read(table):
    slip = table.assign(**{AGE: table[AGE].where(table.index != 3, 99)})
    notes = prior_fit(slip, formulas={"beta": "~ `age in years` + arm"}).notes
    assert one_names(notes, "arm", "between subjects", "high", "reference")
    assert one_names(notes, AGE, "only", 1)


def test_a_blank_covariate_on_a_missed_trial_is_harmless(table):
    missed = table.index % 7 == 0
    table = table.assign(**{k: table[k].mask(missed) for k in ("choice", "outcome", "stake")})
    assert prior_fit(table, formulas={"beta": "~ C(stake)"}).effects["term"].item() == "stake=5"


@pytest.mark.parametrize(
    ("formula", "priors", "message"),
    [
        ("~ age in years", {}, "backticks"),
        ("~ 1", {}, "names no column"),
        ("~ 0 + arm", {}, "no intercept"),
        ("~ subject", {}, "its own beta already"),
        ("~ constant", {}, "only one value"),
        ("~ C(arm, 'plcebo')", {}, "Did you mean 'placebo'"),
        ("~ `age in years` + arm + months", {}, "months follows from age in years. Drop"),
        ("~ treated * arm", {}, "arm=placebo follows from treated"),
        ("~ site * unbalanced", {}, "every combination"),
        ("~ unknown", {}, r"blank for 2 subject\(s\): 3, 4"),
        ("~ patchy", {}, 'first for subject "1" on trial 2'),
        ("~ worded", {}, 'finite numbers only; got "adult"'),
        ("~ C(trial)", {}, "30 levels"),
        ("~ stake", {"beta:stakes": "normal(0, 1)"}, "Did you mean 'beta:stake'"),
        ("~ stake", {"beta:stake": "gamma(2, 1)"}, "takes a normal prior"),
        ("~ stake", {"alpha:stake": "normal(0, 1)"}, "alpha has no formula"),
        (["stake"], {}, "is text"),
    ],
)
def test_unusable_formulas_are_refused_with_the_cause(table, formula, priors, message):
    table = table.assign(
        constant=1,
        months=12 * table[AGE] + 3,
        treated=table["arm"] != "placebo",
        unbalanced=(table["site"] == "a/b") & (table["arm"] == "low"),
        unknown=table[AGE].mask(table["subject"].isin(["3", "4"])),
        patchy=table[AGE].where(table["trial"] == 1),
        worded=table[AGE].astype(object).mask(table["subject"] == "9", "adult"),
    )
    with pytest.raises(qb.QqwError, match=message):
        prior_fit(table, formulas={"beta": formula}, priors=priors)


@pytest.mark.parametrize(
    "template",
    ["{}", "I({})", "{{{}}}", "C({})", "C(arm, {})", "C(arm, Treatment({}))", "arm:{}", "`{}`"],
)
def test_a_formula_runs_no_code(table, tmp_path, monkeypatch, template):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(qb.QqwError):
        qb.fit(table, "rw", formulas={"beta": "~ " + template.format("open('ran', 'w')")})
    assert not list(tmp_path.iterdir())


def test_an_optimum_is_blank_where_a_subject_never_met_a_condition(table, tmp_path):
    table = table.query("subject != '2' or block != 3")
    fit = qb.fit(table, "rw", "mle", by={"beta": "block"}, starts=4, seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = qb.load(tmp_path)
    for own in (fit, loaded):
        blank = own.idata["posterior"]["beta[block=3]"].isnull().values.ravel()
        assert np.flatnonzero(blank).tolist() == [1]
        assert np.isfinite(own.inputs()).all()
    pd.testing.assert_frame_equal(qb.regressors(loaded), qb.regressors(fit))

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from messages import names

import qqw_bayes as qb
from qqw_bayes.comparison import perseveration

pytestmark = pytest.mark.filterwarnings("ignore::qqw_bayes.errors.ConvergenceWarning")
STICKY = {"alpha": 0.5, "beta": 4, "kernel_rate": 0.1, "kernel_weight": 3}
ASYMMETRIC = {"alpha_pos": 0.6, "alpha_neg": 0.1, "beta": 6}


def simulated(model, parameters, subjects=20, trials=300):
    table = qb.simulate(
        model, "bandit", subjects=subjects, trials=trials, parameters=parameters, seed=1
    )
    return qb.read_trials(table, quiet=True)


def mode(trials, model, **settings):
    return qb.fit(trials, model, "map", seed=3, starts=4, **settings)


@pytest.fixture(scope="module")
def sticky():
    trials = simulated("rw+kernel", STICKY)
    return {model: mode(trials, model) for model in ("rw", "rw_asym")}


def test_a_lead_that_perseveration_made_does_not_survive(sticky):
    plain, result = qb.compare(sticky, perseveration=False), qb.compare(sticky)
    assert plain.winner == "rw_asym" and plain.with_kernel is None
    assert (result.best, result.winner) == ("rw_asym", "rw")
    pd.testing.assert_frame_equal(result.table, plain.table)
    assert result.with_kernel["model"].tolist() == ["rw+kernel", "rw_asym+kernel"]
    for shown in (repr(result), result._repr_html_()):
        assert result.with_kernel.overview().iloc[1, 0] in shown
    assert result.perseveration.pattern == "perseveration"
    printed = " ".join(repr(result).split())
    assert all(printed.count(text) == 1 for text in (*result.notes, *result.cautions))


def test_a_true_asymmetry_is_not_taken_for_perseveration():
    trials = simulated("rw_asym", ASYMMETRIC)
    result = qb.compare([mode(trials, model) for model in ("rw", "rw_asym")])
    assert result.winner == "rw_asym" and result.with_kernel is None
    assert result.perseveration.model == "rw_asym"


def test_a_true_asymmetry_survives_beside_perseveration():
    trials = simulated("rw_asym+kernel", ASYMMETRIC | {"kernel_rate": 0.9, "kernel_weight": -1.5})
    result = qb.compare({"plain": mode(trials, "rw"), "two rates": mode(trials, "rw_asym")})
    assert result.winner == "two rates" and result.with_kernel.best == "two rates+kernel"
    assert names(result.conclusion, "alternation") and "perseveration" not in repr(result)


def test_opposite_tendencies_are_both_named():
    weights = {"kernel_rate": 0.9, "kernel_weight": np.array([2, -2] * 3)}
    trials = simulated("rw+kernel", STICKY | weights, subjects=6, trials=200)
    test = perseveration.perseveration_in({k: mode(trials, k) for k in ("rw", "random")})
    assert test.found and names(test.pattern, "perseveration", "alternation")


@pytest.mark.parametrize(("weight", "found"), [(2, True), (0, False)])
def test_a_program_is_tested_as_a_built_in_is_but_gets_no_refit(weight, found, tmp_path):
    """The built-in's probabilities are exact, and those of the same program are drawn."""
    trials = simulated("rw+kernel", STICKY | {"kernel_rate": 0.5, "kernel_weight": weight}, 8, 100)
    (tmp_path / "mine.stan").write_text(qb.Model("rw", "bandit").stan_code("none"))
    # A program's mode is on another scale, but the maximum likelihood is the same.
    program, built_in = (qb.fit(trials, x, "mle", seed=1) for x in (tmp_path / "mine.stan", "rw"))
    exact, variance = perseveration._bandit_scores(built_in)
    drawn, drawn_variance = perseveration._program_scores(program)
    assert (abs((drawn - exact).sum(axis=1)) < 4 * np.sqrt(variance.sum(axis=1) / 64)).all()
    assert drawn_variance.sum(axis=1) == pytest.approx(variance.sum(axis=1), rel=0.05)
    result = qb.compare(program, mode(trials, "random"))
    assert result.perseveration.found == found == names(result.conclusion, "perseveration")
    assert result.with_kernel is None and result.winner == (None if found else result.best)


def test_many_short_fits_per_subject_raise_no_false_alarm():
    trials = simulated("rw", None, subjects=100, trials=40)
    assert not qb.compare([mode(trials, model) for model in ("rw", "random")]).perseveration.found


def test_nothing_is_refitted_if_a_rule_has_the_kernel(sticky):
    result = qb.compare(sticky["rw_asym"], mode(sticky["rw"].trials, "rw+kernel"))
    assert result.perseveration is None and result.winner == "rw+kernel"


def test_models_without_a_rule_get_the_kernel_where_they_can(sticky):
    guessers = [mode(sticky["rw"].trials, model) for model in ("random", "wsls")]
    result = qb.compare(sticky["rw"], *guessers)
    assert result.origins == {"rw+kernel": "rw", "kernel+bias": "random", "wsls": "wsls"}
    assert result.with_kernel.fits["wsls"] is guessers[1]


def test_a_leader_that_cannot_take_the_kernel_does_not_hand_its_rival_the_win(sticky):
    trials = sticky["rw"].trials
    result = qb.compare(mode(trials, "wsls"), mode(trials, "rw", fixed={"beta": 0}))
    assert (result.best, result.with_kernel.winner) == ("wsls", "rw+kernel")
    assert result.winner is None


def test_refits_that_have_not_converged_name_no_winner(sticky):
    result = qb.compare(sticky)
    fit = result.with_kernel.fits["rw+kernel"]
    stuck = replace(fit, result=replace(fit.result, settled=np.arange(20) > 0))
    refits = replace(result.with_kernel, fits=result.with_kernel.fits | {"rw+kernel": stuck})
    doubtful = replace(result, with_kernel=refits)
    assert not doubtful.converged and doubtful.winner is None


def test_a_refit_of_a_saved_fit_keeps_its_settings(tmp_path):
    table = qb.simulate("rw", "bandit", subjects=4, trials=30, covariates={"age": [9, 12]}, seed=1)
    how = {"seed": 5, "chains": 2, "draws": 20, "warmup": 50, "budget": 1, "correlated": False}
    how |= {"priors": {"alpha": "beta(3, 2)"}, "formulas": {"beta": "~ age"}}
    (fit := qb.fit(table, "rw", **how)).save(tmp_path / "fit.nc")
    refit = perseveration.refitted(qb.load(tmp_path / "fit.nc"), 1, False)
    assert (refit.model.name, refit.pooling, refit.seed) == ("rw+kernel", "hierarchical", 5)
    assert refit.model.settings == fit.model.settings and refit.draws.z.shape[:2] == (2, 20)


def test_refits_keep_derived_quantities(sticky):
    """A table of estimates would otherwise have only the bias that perseveration made."""
    guesser = mode(sticky["rw"].trials, "random").derive(odds="p_first/(1 - p_first)")
    result = qb.compare(sticky["rw_asym"].derive("alpha_pos - alpha_neg"), guesser)
    own = result.with_kernel.fits["rw_asym+kernel"].subjects
    np.testing.assert_allclose(own["alpha_pos - alpha_neg"], own["alpha_pos"] - own["alpha_neg"])
    assert not result.with_kernel.fits["kernel+bias"].derived


def test_the_trace_is_that_of_the_kernel_model():
    """The Stan program's own, in a table with restarts."""
    table = qb.simulate("rw", "bandit", subjects=3, trials=30, seed=1)
    fit = mode(table.assign(block=table["trial"] // 12), "kernel", fixed={"kernel_rate": 0.2})
    expected = qb.regressors(fit)[["kernel_1", "kernel_2"]]
    rows = fit.problem.rows
    traces = perseveration._traces(np.eye(2)[rows["choice"] - 1], rows["offered"], rows["sequence"])
    np.testing.assert_allclose(traces[1], expected, atol=1e-12)


def test_the_command_writes_the_refits_unless_told_not_to(sticky, qqw, tmp_path):
    for name, fit in sticky.items():
        mode(fit.trials.select([1, 2, 3, 4, 5, 6]), name).save(tmp_path / f"{name}.nc")
    line, written = "compare rw.nc rw_asym.nc --out out --no-report", "out/comparison_kernel.csv"
    assert qqw(line).code == 0
    assert pd.read_csv(written)["model"].tolist() == ["rw+kernel", "rw_asym+kernel"]
    assert qqw(f"{line} --force --no-perseveration").code == 0
    assert not (tmp_path / written).exists()

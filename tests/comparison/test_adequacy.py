import numpy as np
import pandas as pd
import pytest

import qqw_bayes as qb


def mle(trials, model, **settings):
    return qb.fit(trials, model, "mle", seed=1, starts=4, **settings)


@pytest.fixture(scope="module")
def learners():
    return qb.simulate("rw", "bandit", subjects=10, parameters={"alpha": 0.5, "beta": 6}, seed=1)


def test_aic_and_chance_have_their_closed_forms():
    table = pd.DataFrame({"subject": "A", "choice": [1, 1, 1, 2] * 10, "outcome": [1, 0] * 20})
    fit = mle(table, "random")
    result, log_lik = qb.compare(fit), 30 * np.log(0.75) + 10 * np.log(0.25)
    for aic in (fit.subjects["aic"], result.subjects["aic"]["random"], result["aic"]):
        assert aic.item() == pytest.approx(2 - 2 * log_lik)
    assert result.chance.r_squared == pytest.approx(1 - (log_lik - 1) / (40 * np.log(0.5)))
    assert result.chance.probability == pytest.approx(np.exp((log_lik - 1) / 40))
    assert qb.plot.comparison(result, criterion="aic").axes[0].get_xlabel().startswith("AIC")


@pytest.mark.parametrize(
    ("model", "task", "environment", "guessing"),
    [
        ("rw", "bandit", qb.environments.Bandit((0.2, 0.5, 0.8)), 1 / 3),
        ("rw", "two_step", None, 1 / 2),
        ("igt_pvl_delta", None, None, 1 / 4),
    ],
)
def test_chance_counts_the_options(model, task, environment, guessing):
    table = qb.simulate(model, task, subjects=2, trials=40, environment=environment, seed=1)
    assert qb.compare(mle(table, model)).chance.guessing == pytest.approx(guessing)


def test_reports_are_set_against_each_subject_s_mean():
    table = qb.simulate("rw", "report", subjects=3, trials=40, seed=1)
    fit, report = mle(table, "rw"), table["report"]
    left = report - qb.regressors(fit)["expected_report"]
    total = report - report.groupby(table["subject"]).transform("mean")
    expected = 1 - (left**2).sum() / (total**2).sum()
    assert qb.compare(fit).chance.r_squared == pytest.approx(expected)


def test_a_subject_who_never_varies_is_accounted_for_once(learners):
    table = learners.assign(choice=learners["choice"].where(learners["subject"] != "7", 1))
    result = qb.compare([mle(table, model) for model in ("rw", "rw_asym")], perseveration=False)
    leads = result.subjects["bic"].drop("7").diff(axis=1).iloc[:, 1]
    figure = f"{abs(leads.sum()):.1f} (SE {3 * leads.std():.1f})"
    assert " ".join(repr(result).split()).count(figure) == 1


def test_the_true_model_beats_chance_and_fails_no_check(learners):
    result = qb.compare(mle(learners, "rw"))
    assert result.chance.gap.clear and result.misses.empty


def test_the_best_of_bad_models_is_shown_to_be_bad(learners):
    fits = [mle(learners, "random"), mle(learners, "random", bounds={"p_first": (0.9, 1)})]
    result = qb.compare(fits, perseveration=False)
    assert result.winner == "random" and not result.chance.gap.clear
    miss = result.misses.set_index("check").loc["win_stay_lose_shift"]
    before = learners.groupby("subject")[["choice", "outcome"]].shift()
    stayed = (learners["choice"] == before["choice"])[before["outcome"] == 1].mean()
    assert (miss["condition"], miss["observed"]) == ("win-stay", pytest.approx(stayed))
    assert f"{stayed:.2f}" in result.conclusion

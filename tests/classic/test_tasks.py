"""Each classic task, from its default experiment to a saved fit."""

import joined_programs
import numpy as np
import pandas as pd
import pytest

import qqw_bayes as qb
from qqw_bayes.models.classic.aliases import ALIASES
from qqw_bayes.models.classic.tasks import CLASSIC
from qqw_bayes.models.problem import Problem

# By task, a model and a parameter that its experiment is meant to measure.
USUAL = {
    "aversive": ("alt_delta", "A"),
    "card_sorting": ("wcs_sql", "p"),
    "conditioning": ("pearce_hall_scr", "b_v"),
    "exploration": ("kalman_exploration", "w_v"),
    "gain_loss": ("banditNarm_4par", "Arew"),
    "go_no_go": ("gng_m3", "b"),
    "iowa": ("igt_orl", "betaF"),
    "prediction": ("hgf_ibrb", "omega2"),
    "working_memory": ("rlwm", "forget"),
}


def test_every_task_is_tested():
    assert USUAL.keys() == CLASSIC.keys()


@pytest.mark.parametrize("task", USUAL)
def test_a_task_is_simulated_recovered_checked_and_saved(task, tmp_path):
    name, measured = USUAL[task]
    table = qb.simulate(name, subjects=25, seed=1)
    fit = qb.fit(table, name, "map", seed=1, starts=4, cores=1, progress=False)
    truth = qb.true_parameters(table)
    assert truth[measured].corr(fit.subjects[measured], method="spearman") > 0.6
    assert len(qb.predictive(fit, draws=5, seed=1))
    fit.save(tmp_path / "fit.nc")
    again = qb.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(again.subjects, fit.subjects)
    assert again.model.stan_code("none") == fit.model.stan_code("none")


def test_a_file_in_hbayesdms_layout_is_fitted_as_it_is(qqw):
    table = qb.simulate("gng_m3", subjects=3, trials=80, seed=1)
    theirs = table.rename(columns={"subject": "subjID"})[["subjID", "cue", "keyPressed", "outcome"]]
    theirs.to_csv("gng_data.txt", sep="\t", index=False)
    qqw("fit gng_data.txt --model gng_m3 --method map --seed 1 --no-report --out fit.nc")
    expected = qb.fit(table, "gng_m3", "map", seed=1, progress=False).subjects
    np.testing.assert_allclose(qb.load("fit.nc").subjects["b"], expected["b"], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "column", "typed"),
    [
        ("gng_m3", "cue", {1: "go to win", 2: "wait to win", 3: "go to avoid", 4: "wait to avoid"}),
        ("pearce_hall_scr", "cue", {1: 0, 2: 1}),
        ("igt_orl", "choice", dict(enumerate("ABCd", start=1))),
        ("rlwm", "stimulus", {k: f"picture{7 - k}.png" for k in range(1, 7)}),
    ],
)
@pytest.mark.usefixtures("unoptimised")
def test_labels_give_what_numbers_give(name, column, typed):
    table = qb.simulate(name, subjects=2, trials=60, seed=1)
    labelled, truth = table.assign(**{column: table[column].map(typed)}), qb.true_parameters(table)
    found, expected = (qb.log_likelihood(x, name, truth) for x in (labelled, table))
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("igt_orl", lambda x: x.assign(loss=x["loss"].where(x["loss"] != 0)), "only one of"),
        ("rlwm", lambda x: x.drop(columns="block"), "set_size"),
    ],
)
@pytest.mark.usefixtures("unoptimised")
def test_a_table_of_doubtful_meaning_is_refused(name, spoil, cause):
    with pytest.raises(qb.QqwError, match=cause):
        qb.fit(spoil(qb.simulate(name, subjects=2, trials=60, seed=1)), name, "map")


@pytest.mark.slow
def test_every_program_matches_cmdstan(cmdstan, monkeypatch):
    monkeypatch.setattr(cmdstan, "_STANC_OPTIONS", {})
    by_program = {(x.task, x.program): name for name, x in ALIASES.items()}
    names = [*by_program.values(), "banditNarm_kalman_filter", "rw+ddm+fictive+forgetting+bonus"]
    cases, ours = [], []
    for name in names:
        model = qb.Model(name, *["bandit"] * (name not in ALIASES))
        table = qb.simulate(model, subjects=1, trials=60, seed=1)
        trials = model.read(table, quiet=True)
        model = model.settled_for(trials)
        problem = Problem(trials, model)
        truth = qb.true_parameters(table)[list(model.free)]
        points = {k: truth[k].to_numpy() for k in truth}
        cases.append((problem.code, problem.data(np.array([0])), points))
        ours.append(qb.log_likelihood(table, model, truth.iloc[0].to_dict()))
    np.testing.assert_allclose(ours, joined_programs.log_likelihoods(cases), rtol=0, atol=1e-8)

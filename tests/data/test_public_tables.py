"""Tables that others saved: invented ones beside their clean twins, and published ones."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import qqw_bayes as qb


def score(trials):
    values = {"alpha": 0.3, "beta": 4}
    if trials.task == "report":
        values = {"alpha": 0.3, "q0": 0.5, "sigma": 0.1, "autocorrelation": 0.2}
    return qb.log_likelihood(trials, "rw", values).sum()


def n_obs(trials):
    return qb.fit(trials, "rw", "mle", starts=2, cores=1, progress=False).subjects["n_obs"].sum()


FIGURES = {None: score, "n_obs": n_obs, "subjects": lambda trials: len(trials.subjects)}


def test_each_invented_table_gives_its_twins_result(shared, advised, subtests):
    folder = shared / "cases"
    for case in json.loads((folder / "cases.json").read_text()):
        with subtests.test(case["file"]):
            source, options = folder / case["file"], case.get("read_with", {})
            try:
                trials = qb.read_trials(source, **options)
            except qb.QqwError as error:
                word = case["may_refuse_naming"]
                assert word and word in str(error)
                if "correct it" in str(error):  # only the user knows what was meant
                    trials = qb.read_trials(pd.read_csv(source).replace({"outcome": {1000: 0}}))
                else:
                    trials = advised(source, word, **options)
            figure = FIGURES[case.get("compare")]
            assert figure(trials) == pytest.approx(figure(qb.read_trials(folder / case["clean"])))


@pytest.mark.slow
def test_published_tables_raise_no_alarm(shared):
    paths = sorted((shared / "data" / "tidy").glob("*.csv"))
    assert len(paths) == 11
    for path in paths:
        saved = pd.read_csv(path)
        table = qb.read_trials(path).table
        kept = saved.columns.difference(["subject", "outcome"])
        assert_array_equal(table[kept], saved[kept], err_msg=path.name)


@pytest.mark.parametrize("name", ["lefebvre2017_exp1", "lefebvre2017_exp2", "palminteri2017_exp1"])
def test_real_contexts_are_found_under_any_name(shared, advised, name):
    saved = pd.read_csv(shared / "data" / "tidy" / f"{name}.csv")
    trials = advised(saved.rename(columns={"context": "x"}), '"x"')
    assert_array_equal(trials.table["context"], saved["context"])


@pytest.mark.parametrize("name", ["study2", "kool2017_exp1", "lefebvre2017_exp2", "decker2016"])
@pytest.mark.slow
def test_real_learning_is_seen_to_carry_on(shared, advised, name):
    saved = pd.read_csv(shared / "data" / "tidy" / f"{name}.csv")
    third = (saved["trial"] - 1) * 3 // saved["trial"].max()
    assert advised(saved.assign(block=third), '"block"').blocks == "breaks"
    assert qb.read_trials(saved.assign(run=third)).table["run"].nunique() == 3


CLASSIC = {  # the counts of subjects are their authors'
    "sjgershm/exploration/data1.csv": (45, 2, {}),
    "sjgershm/exploration/data2.csv": (44, 2, {}),
    "sjgershm/GoNogo-control/data1.csv": (
        *(271, 2),
        {"columns": {"choice": "a", "outcome": "r", "trial": "t", "context": "s"}},
    ),
    "laurafontanesi/rlssm/data/data_experiment.csv": (
        *(27, 4),
        {
            "columns": {"choice": "accuracy", "block": "block_label"}
            | {"option1": "cor_option", "option2": "inc_option"}
            | {"outcome1": "f_cor", "outcome2": "f_inc"},
            "positions": [1, 0],
        },
    ),
    "AnneCollins/WMH/RLWM/DataSets/Expe1.mat": (
        *(79, 3),
        {"columns": {"outcome": "cor", "context": "stimseq"}, "missing": ["choice=-1"]},
    ),
    "spalminteri/conf-bias-meta-analysis/P2017b.mat": (
        *(20, 2),
        {
            "columns": {
                "choice": "cho",
                "outcome": "out",
                "outcome_unchosen": "cou",
                "context": "sta",
            }
        },
    ),
}


@pytest.mark.parametrize("file", CLASSIC)
def test_classic_datasets_open_as_their_authors_saved_them(shared, file):
    subjects, options, how = CLASSIC[file]
    trials = qb.read_trials(shared / "data" / "classic" / file, **how)
    assert (len(trials.subjects), len(trials.options)) == (subjects, options)

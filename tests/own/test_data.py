"""How a table reaches a user's program, and what is said when it cannot."""

import numpy as np
import pandas as pd
import pytest
from own_programs import DATA, HEAD, LEARN, PARAMETERS, SCORE, STYLES, looping, study, terms
from scipy import stats

import qqw_bayes as qb

pytestmark = pytest.mark.usefixtures("unoptimised")

POINT = {"alpha": 0.3, "beta": 2.5}
RATINGS = """data { int T; vector[T] shock; vector[T] rating; }
parameters { real<lower=0, upper=1> alpha; real<lower=0> sigma; }
model { real value = 0;
  for (t in 1:T) { rating[t] ~ normal(value, sigma); value += alpha * (shock[t] - value); } }"""


def totals(table, **point):
    return terms(table, **POINT | point).groupby(table["subject"]).sum()


def test_values_reach_the_program_as_they_stand(saved):
    table = study().assign(reward=lambda x: 3 * x["reward"] - 1, choice=lambda x: x["choice"] - 1)
    code = (
        looping(SCORE + LEARN)
        .replace("<lower=1, upper=2>", "")
        .replace("choice[t]", "(choice[t] + 1)")
    )
    expected = totals(table.assign(choice=table["choice"] + 1))
    np.testing.assert_allclose(qb.log_likelihood(table, saved(code), POINT), expected)


def test_a_file_as_people_save_it_gives_the_same(saved, tmp_path):
    table, path = study().assign(phase="test"), tmp_path / "study.csv"
    messy = pd.concat([table, table.head(3).assign(phase="practice", trial=[-3, -2, -1])])
    messy = messy.rename(columns={"subject": "subjID", "choice": "key", "reward": "Outcome"})
    messy.sample(frac=1, random_state=0).to_csv(path, sep=";", index=False, encoding="utf-16")
    model = qb.Model(saved(STYLES["tilde"]))
    with pytest.raises(qb.QqwError, match="practice"):
        model.read(path, columns={"choice": "key"})
    trials = model.read(path, columns={"choice": "key"}, where="phase=test")
    np.testing.assert_allclose(qb.log_likelihood(trials, model, POINT).sort_index(), totals(table))


def test_a_blank_that_is_only_scored_skips_its_term_and_still_teaches(saved):
    table = pd.DataFrame({"subject": "A", "shock": [1, 1, 0, 1], "rating": [0.1, None, 0.6, 0.2]})
    expected = stats.norm.logpdf([0.1, 0.6, 0.2], [0, 0.75, 0.375], 0.3).sum()
    point = {"alpha": 0.5, "sigma": 0.3}
    assert qb.log_likelihood(table, saved(RATINGS), point).item() == pytest.approx(expected)
    drawn = qb.simulate(saved(RATINGS), environment=table, parameters=point | {"sigma": 0}, seed=1)
    np.testing.assert_allclose(drawn["rating"], [0, np.nan, 0.75, 0.375])


def test_any_other_blank_leaves_its_row_out_unless_the_program_asks_for_it(saved):
    table = study().astype({"choice": float})
    table.loc[[3, 50], "choice"] = np.nan
    fit = qb.fit(table, saved(STYLES["tilde"]), "mle", fixed={"alpha": 0.3}, seed=1)
    assert any(note.startswith("2 row(s)") for note in fit.notes)
    assert fit.subjects["n_obs"].tolist() == [39, 39, 40]
    found = qb.log_likelihood(table, saved(STYLES["tilde"]), POINT)
    np.testing.assert_allclose(found, totals(table.dropna()))

    head = DATA.replace("}", "array[N] int choice_missing; }") + PARAMETERS
    forgets = looping(f"if (choice_missing[t]) Q *= 0; else {{ {SCORE} {LEARN} }}", head=head)
    restarted = table.assign(session=table["choice"].isna().cumsum()).dropna()
    np.testing.assert_allclose(qb.log_likelihood(table, saved(forgets), POINT), totals(restarted))


def test_a_code_for_a_missed_trial_is_neither_counted_nor_drawn(saved):
    table = study()
    table.loc[[3, 4, 50], "choice"] = 0
    code = looping(f"if (choice[t] == 0) continue; {SCORE} {LEARN}").replace("lower=1", "lower=0")
    assert qb.fit(table, saved(code), "mle").subjects["n_obs"].tolist() == [38, 39, 40]
    drawn = qb.simulate(saved(code), environment=table, parameters=POINT, seed=1)
    assert drawn.index[drawn["choice"] == 0].tolist() == [3, 4, 50]


def test_other_data_come_from_the_call_from_a_constant_column_or_from_the_table(saved):
    head = (
        """data { int N; int K; array[N] int choice; vector[N] reward; real boost;
      vector[2] scale; matrix[N, 2] unused; }"""
        + PARAMETERS
    )
    code = looping(SCORE.replace("beta", "beta * boost * sum(scale)") + LEARN, head=head)
    path, table = (
        saved(code.replace("vector[2] Q = rep_vector(0, 2)", "vector[K] Q = rep_vector(0, K)")),
        study(),
    )
    table["boost"] = table["subject"].map({"s0": 1, "s1": 0.5, "s2": 2})
    found = qb.log_likelihood(table, path, POINT, data={"scale": [1, 2]})
    np.testing.assert_allclose(found, totals(table, beta=7.5 * table["boost"]))
    with pytest.raises(qb.QqwError, match=r"line 2.*scale.*data="):
        qb.log_likelihood(table, path, POINT)
    with pytest.raises(qb.QqwError, match="'scales'"):
        qb.log_likelihood(table, path, POINT, data={"scales": [1, 2]})
    with pytest.raises(qb.QqwError, match=r"boost.*changes within"):
        qb.log_likelihood(table.assign(boost=table["trial"]), path, POINT, data={"scale": [1, 2]})


@pytest.mark.parametrize(
    ("declared", "read"),
    [("matrix[N, 2] pay", "pay[t, choice[t]]"), ("array[2, N] real pay", "pay[choice[t], t]")],
)
def test_an_array_takes_a_column_for_each_option(saved, declared, read):
    code = STYLES["tilde"].replace("vector[N] reward", declared).replace("reward[t]", read)
    table = study().assign(pay1=lambda x: x["trial"] % 3, pay2=0.5)
    table["reward"] = table["pay1"].where(table["choice"] == 1, 0.5)
    np.testing.assert_allclose(qb.log_likelihood(table, saved(code), POINT), totals(table))
    drawn = qb.simulate(saved(code), environment=table, parameters=POINT, seed=1)
    drawn["reward"] = drawn["pay1"].where(drawn["choice"] == 1, 0.5)
    np.testing.assert_allclose(np.log(drawn["choice_probability"]), terms(drawn, **POINT))


@pytest.mark.parametrize(
    ("cell", "said"), [(3, "found 3"), (1.5, "found 1.5"), ("left", 'found "left"')]
)
def test_a_value_that_the_program_cannot_take_is_named_with_its_row(saved, cell, said):
    table = study().astype({"choice": object})
    table.loc[47, "choice"] = cell
    with pytest.raises(qb.QqwError, match=f'(?i)row 47 .*subject "s1".*{said}'):
        qb.fit(table, saved(STYLES["tilde"]), "mle")


MISTAKES = {
    "scored after learning": (looping(LEARN + SCORE), r"line 9 .*already learned"),
    "stored after learning": (
        STYLES["removed syntax"]
        .replace("increment_log_prob(categorical_logit_log(choice[i], beta * Q[i]));", "")
        .replace(
            "Q[i, choice[i]]);",
            "Q[i, choice[i]]); target += log_softmax(beta * Q[i + 1])[choice[i]];",
        ),
        r"line 10 .*already learned",
    ),
    "never read": (looping(SCORE + LEARN.replace("alpha", "0.5")), "never reads alpha, of line 2"),
    "never set": (
        looping(SCORE + LEARN).replace(" = rep_vector(0, 2)", ""),
        r'line 8 .* row 0 .*subject "s0".*Q is read before it is set',
    ),
    "out of range": (
        looping(SCORE + LEARN.replace("reward[t]", "reward[t + 1]")),
        r'line 9 .* row 39 .*subject "s0".*41',
    ),
    "not Stan": (looping(SCORE.replace("categorical", "catgorical") + LEARN), "mine.stan', line 8"),
    "no likelihood": (HEAD + "model { alpha ~ beta(2, 2); }", "scores no data"),
    "never ends": (looping(SCORE + "while (beta > 0) Q[1] += alpha;"), "line 9.*limit"),
    "a group": (
        looping(SCORE + LEARN).replace("gamma(4, 1)", "lognormal(alpha, 1)"),
        "depends on other parameters",
    ),
    "too large": (looping(SCORE + LEARN * 5000), "100,000"),
}


@pytest.mark.parametrize(("code", "said"), MISTAKES.values(), ids=MISTAKES)
def test_a_classic_mistake_is_refused_by_its_line(saved, code, said):
    with pytest.raises(qb.QqwError, match=said):
        qb.fit(study(), saved(code), "map")


def test_a_value_that_is_unset_and_harmless_gets_a_note(saved):
    code = looping(f"if (last == 3) Q *= 0; {SCORE} {LEARN} last = choice[t];", "int last;")
    assert any("last is read before" in x for x in qb.fit(study(), saved(code), "mle").notes)


def test_included_files_are_part_of_the_program(saved):
    saved("real step_of(real x) { return x; }  // twice\n", "steps.stanfunctions")
    code = "#include /pre/license.stan\nfunctions {\n#include steps.stanfunctions\n}\n"
    path = saved(code + looping(SCORE + LEARN.replace("alpha", "step_of(alpha)")))
    np.testing.assert_allclose(qb.log_likelihood(study(), path, POINT), totals(study()))


@pytest.mark.parametrize("term", ["valid[t] * {}", "valid[t] ? {} : 0"])
def test_a_term_that_data_switch_off_is_no_observation(saved, term):
    head = DATA.replace("}", "array[N] int valid; }") + PARAMETERS
    term = term.format("categorical_logit_lpmf(choice[t] | beta * Q)")
    path = saved(looping(f"target += {term};" + LEARN, head=head))
    table = study().assign(valid=lambda x: (x["trial"] > 8) * 1)
    assert qb.fit(table, path, "mle", seed=1).subjects["n_obs"].tolist() == [32] * 3
    kept = qb.simulate(path, environment=table, seed=1)["choice"] == table["choice"]
    assert kept[table["valid"] == 0].all()


def test_a_row_that_starts_a_block_is_not_left_out_unannounced(saved):
    head = DATA.replace("}", "array[N] int trial; }") + PARAMETERS
    path = saved(looping("if (trial[t] == 1) Q = [0, 0]';" + SCORE + LEARN, head=head))
    table = study().astype({"choice": float})
    table["block"], table["trial"] = (table["trial"] - 1) // 10, (table["trial"] - 1) % 10 + 1
    table.loc[11, "choice"] = np.nan
    expected = totals(table.dropna().assign(session=table["block"]))
    np.testing.assert_allclose(qb.log_likelihood(table, path, POINT), expected)
    table.loc[20, "choice"] = np.nan
    with pytest.raises(qb.QqwError, match=r"line 8.*row 20.*choice_missing"):
        qb.log_likelihood(table, path, POINT)


def test_a_note_says_that_the_blocks_which_a_program_reads_are_absent(saved):
    head = DATA.replace("}", "array[N] int block; }") + PARAMETERS
    reset = "if (t > 1 && block[t] != block[t - 1]) Q = [0, 0]';"
    fit = qb.fit(study(), saved(looping(reset + SCORE + LEARN, head=head)), "mle", seed=1)
    assert any("only one block" in note for note in fit.notes)


def test_an_empty_column_is_named_alone(saved):
    table = study().assign(reward=np.nan, choice=lambda x: x["choice"].mask(x.index == 3))
    with pytest.raises(qb.QqwError, match="a blank in reward, which"):
        qb.log_likelihood(table, saved(STYLES["tilde"]), POINT)

"""Tables whose responses contradict the default. What is expected is how they were generated."""

import re

import numpy as np
import pandas as pd
import pytest
from messages import names
from numpy.testing import assert_allclose, assert_array_equal

import qqw_bayes as qb
from qqw_bayes.data.delta_rule import _RATES, _values

SUBJECTS, TRIALS = 24, 120
TRIAL = np.tile(np.arange(TRIALS), SUBJECTS)
ANY = np.random.default_rng(0).integers(12, size=len(TRIAL))


def learners(sets=0 * TRIAL, options=2, task="bandit", reverse=True):
    """Delta-rule learners, with their own values and options for each level of `sets`."""
    rng, everyone = np.random.default_rng(1), np.arange(SUBJECTS)
    shape = (SUBJECTS, sets.max() + 1, options)
    value = np.full(shape, 0.5)
    rates = rng.permuted(np.broadcast_to(np.linspace(0.2, 0.8, options), shape), axis=2)
    rows = []
    for trial, shown in enumerate(sets.reshape(SUBJECTS, TRIALS).T):
        rate = rates[everyone, shown][:, :: -1 if reverse and trial // 25 % 2 else 1]
        choice = (6 * value[everyone, shown] + rng.gumbel(size=rate.shape)).argmax(axis=1)
        reached = np.where(rng.random(SUBJECTS) < 0.8, choice, 1 - choice)
        taught = {"bandit": choice, "report": 0, "two_step": reached}[task]
        outcome = 1 * (rng.random(SUBJECTS) < rate[everyone, taught])
        value[everyone, shown, taught] += 0.4 * (outcome - value[everyone, shown, taught])
        report = (value[everyone, shown, 0] + rng.normal(0, 0.1, SUBJECTS)).clip(0, 1)
        responses = {
            "bandit": {"choice": choice + 1, "better": rate.argmax(axis=1) + 1},
            "report": {"report": report},
            "two_step": {"choice1": choice + 1, "state2": reached + 1},
        }
        known = {"subject": everyone, "trial": np.full(SUBJECTS, trial), "outcome": outcome}
        rows.append(known | responses[task])
    return pd.DataFrame({name: np.ravel([row[name] for row in rows], "F") for name in rows[0]})


TASKS = pytest.mark.parametrize("task", ["bandit", "report", "two_step"])


def test_the_quick_values_are_those_of_the_delta_rule():
    key, outcome = ANY[:300] % 5, np.where(ANY[300:600] == 0, np.nan, ANY[600:900] / 11)
    held, expected = np.zeros((len(_RATES), 5)), []
    for taught, seen in zip(key, outcome, strict=True):
        expected.append(held[:, 4 - taught].copy())
        held[:, taught] += np.nan_to_num(np.array(_RATES) * (seen - held[:, taught]))
    assert_allclose(_values(key, outcome, 4 - key[None])[0].T, expected, atol=2e-3)


@TASKS
def test_blocks_that_are_only_breaks_are_refused(advised, task, capsys):
    table = learners(task=task).assign(Block_Nr=TRIAL // 20)
    trials = advised(table, '"Block_Nr"')
    assert "block" not in trials.restarts
    assert_array_equal(trials.table["block"], TRIAL // 20)
    assert names(capsys.readouterr().err, "each subject", "breaks")
    assert "block" in advised(table, '"Block_Nr"', way=1).restarts
    assert names(capsys.readouterr().err, "each block", 6)


def test_a_block_for_every_trial_is_refused_in_any_study(advised):
    assert advised(learners().assign(block=TRIAL)[:12], "on every trial").blocks == "breaks"


@TASKS
@pytest.mark.parametrize(
    ("sets", "role"), [(TRIAL // 15, "block"), (ANY % 3, "context"), (TRIAL % 2, "context")]
)
def test_a_column_at_which_learning_stops_is_refused(advised, task, sets, role):
    table = learners(sets, task=task, reverse=False)
    assert_array_equal(advised(table.assign(x=sets), '"x"').table[role], sets)
    table = table.drop(columns="better", errors="ignore")
    assert_array_equal(advised(table.assign(x=sets), '"x"', way=1).table["x"], sets)
    assert role in qb.read_trials(table.assign(**{role: sets})).restarts


def test_a_kind_of_game_that_returns_with_new_options_is_a_block(advised):
    table = learners(TRIAL // 15, reverse=False).assign(kind=TRIAL // 15 % 2)
    assert_array_equal(advised(table, '"kind"').table["block"].factorize()[0], TRIAL // 15)


def test_a_second_column_of_contexts_is_joined_to_the_first(advised):
    table = learners(ANY % 4, reverse=False).assign(context=ANY % 2, size=ANY % 4 // 2)
    found = advised(table, '"size"').table["context"]
    assert_array_equal(found.factorize()[0], pd.factorize(ANY % 4)[0])


def test_pairs_are_found_where_choices_name_their_stimuli(advised):
    table = learners(ANY % 3, reverse=False)
    named = table.assign(choice=table["choice"] + 2 * (ANY % 3), pair=ANY % 3)
    with pytest.raises(qb.QqwError, match='"context": "pair"'):
        qb.read_trials(named)
    trials = advised(named, "name stimuli", columns={"context": "pair"})
    assert_array_equal(trials.table["choice"], table["choice"])


def test_contexts_that_share_their_values_are_refused(advised):
    assert advised(learners().assign(context=ANY % 2), '"context"').table["context"].nunique() == 1


@TASKS
def test_outcomes_whose_lower_code_wins_are_refused(advised, task):
    table = learners(task=task)
    flipped = table.assign(outcome=(1 if task == "report" else 2) - table["outcome"])
    assert_array_equal(advised(flipped, '"outcome"').table["outcome"], table["outcome"])
    assert_array_equal(advised(flipped, '"outcome"', way=1).table["outcome"], 1 - table["outcome"])


@pytest.mark.parametrize("recorded", [["L", "R"], ["L"], ["taken"]])
def test_sides_are_refused_where_people_follow_the_stimulus(advised, recorded):
    table, left = learners(), ANY % 2 + 1
    shown = pd.DataFrame({"L": left, "R": 3 - left, "taken": table["choice"]})
    sides = table.assign(choice=np.where(table["choice"] == left, "f", "j")).join(shown[recorded])
    assert_array_equal(advised(sides, f'"{recorded[0]}"').table["choice"], table["choice"])
    assert advised(sides, f'"{recorded[0]}"', way=1).options == ("f", "j")


@pytest.mark.parametrize("recorded", ["left", "taken"])
def test_sides_are_found_among_pairs_that_nobody_mapped(advised, recorded):
    table = learners(ANY % 3, reverse=False).drop(columns="better")
    pair, left = ANY % 3, ANY // 6 + 1
    shown = {"left": left, "taken": table["choice"]}[recorded] + 2 * pair
    sides = table.assign(choice=1 + (table["choice"] != left), pair=pair, **{recorded: shown})
    trials = advised(sides, f'"{recorded}"')
    assert_array_equal(trials.table["context"], pair)
    assert_array_equal((trials.table["choice"] - 1) % 2 + 1, table["choice"])


def test_a_flag_for_swapped_sides_is_not_taken_for_a_context():
    table, flip = learners(ANY % 4, reverse=False).drop(columns="better"), ANY // 4 % 2
    with pytest.raises(qb.QqwError, match='"option1": "flip"'):
        qb.read_trials(table.assign(choice=(table["choice"] + flip) % 2, flip=flip, pair=ANY % 4))


def test_pairs_are_found_where_the_lower_code_wins():
    table = learners(ANY % 4, reverse=False).drop(columns="better")
    with pytest.raises(qb.QqwError, match='"context": "pair"'):
        qb.read_trials(table.assign(pair=ANY % 4, outcome=2 - table["outcome"]))


def test_the_places_of_three_stimuli_are_matched_to_their_keys(advised):
    table = learners(options=3)
    shown = np.random.default_rng(2).permuted(np.tile([1, 2, 3], (len(table), 1)), axis=1)
    key = (shown == table[["choice"]].to_numpy()).argmax(axis=1)
    sides = table.assign(choice=key, c=shown[:, 2], a=shown[:, 0], b=shown[:, 1])
    assert_array_equal(advised(sides, "another place").table["choice"], table["choice"])


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("options", [2, 4])
def test_columns_that_only_record_what_happened_raise_no_alarm(options, reverse):
    table = learners(options=options, reverse=reverse)
    choice, outcome = table["choice"], table["outcome"]
    extras = {
        "accuracy": choice == table["better"],
        "kind": (choice - 1) // 2,
        "stay": choice == choice.shift(),
        "feedback": outcome.map({0: "lost", 1: "won"}),
        "losses": (1 - outcome).groupby(table["subject"]).cumsum(),
        "half": TRIAL // 60,
        "colour_left": ANY % 2,
        "colour_right": 1 - ANY % 2,
    }
    assert list(qb.read_trials(table.assign(**extras)).table)[-len(extras) :] == list(extras)


def test_a_start_far_from_the_middle_does_not_pass_for_values_that_carry_on():
    games = qb.environments.TwoStep(blocks=4, deterministic=True)
    table = qb.simulate("qqw", environment=games, subjects=60, trials=300, seed=28)
    assert "block" in qb.read_trials(table.drop(columns=table.filter(like="true_"))).restarts


def test_what_the_user_states_is_not_refused():
    table, games = learners(), learners(TRIAL // 15, reverse=False).assign(game=TRIAL // 15)
    mapped = qb.read_trials(table.assign(run=TRIAL // 20), columns={"block": "run"})
    assert mapped.blocks == "fresh"
    assert 'blocks="breaks"' in mapped.notes[-1]
    assert qb.read_trials(games.assign(block=TRIAL // 15), blocks="breaks").blocks == "breaks"
    assert qb.read_trials(games, columns={"block": None}).table["block"].nunique() == 1
    stated = qb.read_trials(table.assign(cue=ANY % 2), columns={"context": "cue"})
    assert stated.table["context"].nunique() == 2


def test_a_simulated_table_is_taken_as_it_is():
    table = qb.simulate("rw", "bandit", subjects=SUBJECTS, trials=TRIALS, seed=1)
    table["outcome"] = 1 - table["outcome"]
    assert_array_equal(qb.read_trials(table).table["outcome"], table["outcome"])
    assert qb.read_trials(table.assign(blocks="breaks")).blocks == "breaks"
    with pytest.raises(qb.QqwError, match='better="lower"'):
        qb.read_trials(table[["subject", "choice", "outcome"]])


def test_the_flags_in_a_refusal_can_be_pasted(qqw, tmp_path):
    table, left = learners(), ANY % 2 + 1
    shown = {"on left": left, "on right": 3 - left}
    table = table.assign(choice=np.where(table["choice"] == left, "left", "right"), **shown)
    table.to_csv(tmp_path / "study.csv", index=False)
    refused = qqw("stan-code rw --table study.csv")
    flags = re.search(r"\((--.*?)\)", " ".join(refused.err.split()))[1]
    followed = qqw(f"stan-code rw --table study.csv {flags}")
    assert (refused.code > 0, followed.code) == (True, 0)
    assert "became the stimuli in those places" in " ".join(followed.err.split())


@pytest.mark.parametrize("first", [0, 1])
def test_sides_are_refused_where_they_are_numbered_like_the_stimuli(advised, first):
    table, left = learners(), ANY % 2 + 1
    offers = table.assign(option1=left - 1 + first, option2=2 - left + first)
    sides = offers.assign(choice=first + (table["choice"] != left))
    assert_array_equal(advised(sides, "names a place").table["choice"], table["choice"])
    kept = advised(sides, "names a place", way=1)
    assert_array_equal(kept.table["choice"], sides["choice"] + 1 - first)
    stimuli = offers.assign(choice=table["choice"] - 1 + first)
    assert_array_equal(qb.read_trials(stimuli).table["choice"], table["choice"])


def test_accuracy_is_not_taken_for_the_outcome_beside_the_points_that_teach(advised):
    table = learners()
    correct = table["choice"] == table["better"]
    mixed = table.assign(outcome=correct, pointsWon=10 * table["outcome"])
    assert_array_equal(advised(mixed, '"pointsWon"').table["outcome"], table["outcome"])
    assert_array_equal(advised(mixed, '"pointsWon"', way=1).table["outcome"], correct)
    total = table.groupby("subject")["outcome"].cumsum()
    ordinary = table.assign(points=total, coins=5 * table["outcome"], feedback=ANY % 2)
    assert_array_equal(qb.read_trials(ordinary).table["outcome"], table["outcome"])


def test_a_table_simulated_with_fixed_parameters_is_taken_as_it_is():
    fixed = {"alpha": 0.4, "beta": 6}
    table = qb.simulate("rw", "bandit", subjects=SUBJECTS, trials=TRIALS, fixed=fixed, seed=1)
    table["outcome"] = 1 - table["outcome"]
    assert_array_equal(qb.read_trials(table).table["outcome"], table["outcome"])


def test_a_flag_for_greedy_choices_is_not_taken_for_the_stimulus():
    games = qb.environments.Bandit(blocks=8, contexts=4, noise=0.15, scale=100)
    table = qb.simulate("qqw+kernel", environment=games, subjects=30, trials=300, seed=2089)
    plain = table[["subject", "block", "trial", "context", "choice", "outcome"]]
    greedy = (table["probability_1"] >= 0.5) == (table["choice"] == 1)
    assert_array_equal(qb.read_trials(plain.assign(greedy=greedy)).table["choice"], table["choice"])


def test_a_slight_gain_over_many_blocks_does_not_make_them_breaks():
    games = qb.environments.Bandit(blocks=4, options=3, reverse_every=15, noise=0.15, scale=100)
    table = qb.simulate("rw_decay", environment=games, subjects=150, trials=300, seed=2199)
    assert "block" in qb.read_trials(table[["subject", "block", "choice", "outcome"]]).restarts


@pytest.mark.slow
def test_breaks_and_games_are_noticed_among_ten_subjects():
    def noticed(seed, blocks, name):
        games = qb.environments.Bandit(drift=0.05, blocks=blocks)
        table = qb.simulate("rw", environment=games, subjects=10, trials=120, seed=seed)
        quarter = table.groupby("subject").cumcount() // 30
        try:
            qb.read_trials(table[["subject", "choice", "outcome"]].assign(**{name: quarter}))
        except qb.QqwError as error:
            return f'"{name}"' in str(error)
        return False

    assert sum(noticed(seed, 1, "block") for seed in range(20)) >= 16
    assert sum(noticed(seed, 4, "game") for seed in range(20)) >= 13


def test_accuracy_among_four_options_is_not_taken_for_a_context():
    games = qb.environments.Bandit(options=4, contexts=2, reverse_every=26, noise=0.15, scale=100)
    table = qb.simulate("kalman", environment=games, subjects=60, trials=150, seed=3038)
    accuracy = table.filter(like="mean_").to_numpy().argmax(axis=1) + 1 == table["choice"]
    plain = table[["subject", "context", "choice", "outcome"]].assign(accuracy=accuracy)
    assert_array_equal(qb.read_trials(plain).table["context"], table["context"])


def test_a_flag_for_exploring_is_not_taken_for_a_context():
    games = qb.environments.Bandit(drift=0.05, noise=0.15, scale=100)
    table = qb.simulate("wsls", environment=games, subjects=30, trials=80, seed=4085)
    plain = table[["subject", "choice", "outcome"]].assign(odd=table["choice_probability"] < 0.5)
    assert_array_equal(qb.read_trials(plain).table["choice"], table["choice"])


def test_sides_are_found_where_everyone_had_one_schedule(advised):
    table = learners()
    # This schedule happens to move the stimuli after the trials on which most people lost.
    won = table.groupby("trial")["outcome"].mean()
    left = (won < won.median()).shift(fill_value=False).cumsum().to_numpy()[TRIAL] % 2 + 1
    sides = table.assign(choice=np.where(table["choice"] == left, "f", "j"), L=left, R=3 - left)
    assert_array_equal(advised(sides, '"L"').table["choice"], table["choice"])

"""How often the checks of behaviour refuse ordinary studies and notice faults, and what they cost.

python benchmarks/reading_checks.py [alarms] [faults] [time]
"""

import sys
import time
import warnings
from collections import Counter

import numpy as np
import pandas as pd

import qqw_bayes as qb
from qqw_bayes.simulation.environments import Bandit, Reports, TwoStep

RULES = ["rw", "rw_asym", "rw_decay", "qqw", "linear", "kalman"]
BANDIT_MODELS = [
    *RULES,
    "rw+kernel",
    "rw+bias",
    "qqw+kernel",
    "rw+lapse",
    "wsls",
    "kernel",
    "random",
]
STANDARD = ["subject", "block", "trial", "context", "outcome", "outcome_unchosen", "report"]
STANDARD += ["choice", "state1", "choice1", "state2", "choice2"]


def design(rng):
    """A model and an environment."""
    blocks, task = int(rng.choice([1, 1, 2, 4, 8])), rng.choice(3, p=[0.7, 0.15, 0.15])
    if task == 1:
        return rng.choice(RULES[:5]), Reports(drift=rng.choice([0, 0.03, 0.1]), blocks=blocks)
    if task == 2:
        deterministic = bool(rng.integers(2))
        return rng.choice(RULES[:4]), TwoStep(deterministic=deterministic, blocks=blocks)
    options = int(rng.choice([2, 2, 2, 3, 4]))
    changes = [{}, {"reverse_every": int(rng.integers(10, 40))}, {"drift": 0.05}][rng.integers(3)]
    graded = {"noise": 0.15, "scale": 100} if rng.random() < 0.25 else {}
    shape = {"options": options, "contexts": int(rng.choice([1, 1, 1, 2, 4])), "blocks": blocks}
    both = options == 2 and rng.random() < 0.15
    environment = Bandit(**shape, **changes, **graded, unchosen_feedback=both)
    return rng.choice(BANDIT_MODELS[: 10 if both or options > 2 else None]), environment


def with_extras(simulated, rng):
    """The standard columns, without the marks of a simulated table, and what else labs record."""
    table = simulated.filter(STANDARD)
    count, subject = len(table), table["subject"]
    response = table.filter(["choice", "choice1", "report"]).iloc[:, 0]
    won = table["outcome"] > table["outcome"].mean()
    extras = {
        "rt": rng.lognormal(-0.5, 0.4, count).round(3),
        "iti": rng.integers(1, 4, count),
        "half": 1 + (table["trial"] > table["trial"].max() / 2),
        "bin": (table["trial"] - 1) // 10,
        "sex": subject.map(
            dict(zip(subject.unique(), rng.choice(["f", "m"], count), strict=False))
        ),
        "feedback": np.where(won, "win", "loss"),
        "last_won": won.groupby(subject).shift(fill_value=False),
        "total": table["outcome"].groupby(subject).cumsum(),
        "losses": (~won).groupby(subject).cumsum(),
        "stay": response == response.groupby(subject).shift(),
        "cue_colour": rng.choice(["red", "blue"], count),
    }
    if "choice" in table:
        means = simulated.filter(regex=r"^mean_\d+$").to_numpy()
        best, left = means.argmax(axis=1) + 1, rng.integers(1, 3, count)
        sure = simulated["choice_probability"] + rng.normal(0, 0.1, count)
        extras |= {"better": best, "worse": means.argmin(axis=1) + 1, "accuracy": response == best}
        extras |= {"p_first": means[:, 0].round(1), "confidence": (4 * sure).round().clip(1, 4)}
        extras |= {"shown_left": left, "shown_right": 3 - left, "hand": (response == left) * 1}
        chosen = np.arange(count), response.to_numpy(int) - 1
        values = simulated.filter(regex=r"^probability_\d+$").to_numpy()
        extras |= {"p_chosen": means[chosen].round(1), "greedy": values.argmax(axis=1) == chosen[1]}
    return table.assign(**extras)


def study(seed, **sizes):
    rng = np.random.default_rng(seed)
    model, environment = design(rng)
    subjects, trials = rng.choice([1, 3, 8, 15, 30, 60, 150]), rng.choice([40, 80, 150, 300])
    sizes = {"subjects": int(subjects), "trials": int(trials)} | sizes
    simulated = qb.simulate(str(model), environment=environment, seed=seed, **sizes)
    return with_extras(simulated, rng), f"{model}, {sizes}, {environment}"


def refusal(table):
    try:
        qb.read_trials(table, quiet=True)
    except qb.QqwError as error:
        return str(error).splitlines()[0]
    return ""


def alarms(seeds=range(5000, 5600)):
    refused = 0
    for seed in seeds:
        table, about = study(seed)
        if message := refusal(table):
            refused += 1
            print(f"Seed {seed}: {about}\n  {message}")
    print(f"{refused} of {len(seeds)} ordinary studies were refused.")


def faulty(subjects, seed):
    """Tables with one fault each, under the name of the column that a refusal should give."""
    rng = np.random.default_rng(seed)

    def simulate(**design):
        environment = Bandit(drift=0.05, **design)
        table = qb.simulate("rw", environment=environment, subjects=subjects, trials=120, seed=seed)
        return table.filter(STANDARD)

    plain = simulate()
    left = rng.integers(1, 3, len(plain))
    return {
        "block": plain.assign(block=(plain["trial"] - 1) // 30),
        "game": simulate(blocks=4).rename(columns={"block": "game"}),
        "pair": simulate(contexts=3).rename(columns={"context": "pair"}),
        "left": plain.assign(choice=2 - (plain["choice"] == left), left=left, right=3 - left),
        "outcome": plain.assign(outcome=2 - plain["outcome"]),
    }


def faults(repeats=20):
    for subjects in (5, 10, 20, 40):
        found = Counter()
        for seed in range(repeats):
            for name, table in faulty(subjects, seed).items():
                found[name] += f'"{name}"' in refusal(table)
        print(f"{subjects} subjects x 120 trials, noticed in {repeats} studies: {dict(found)}")


def seconds(table, **options):
    start = time.process_time()
    qb.read_trials(table, quiet=True, **options)
    return time.process_time() - start


def cost():
    environment = Bandit(reverse_every=15, contexts=2, blocks=3)
    for subjects in (240, 2400):
        simulated = qb.simulate(
            "rw", environment=environment, subjects=subjects, trials=150, seed=1
        )
        table = with_extras(simulated, np.random.default_rng(1))
        added = pd.Series([seconds(table) - seconds(table, as_is=True) for _ in range(3)]).median()
        print(f"{subjects} x 150, {table.shape[1]} columns: the checks add {added:.2f} CPU seconds")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for part in sys.argv[1:] or ["alarms", "faults", "time"]:
        {"alarms": alarms, "faults": faults, "time": cost}[part]()

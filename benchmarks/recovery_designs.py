"""Which experiments can tell the quadratic rule from its rivals? See docs/telling-rules-apart.md.

python benchmarks/recovery_designs.py FOLDER [CORES]

Run it again to resume. Each part's tables and report are left in the folder.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import qqw_bayes as qb
from qqw_bayes.simulation.environments import Bandit

RIVALS = ["rw", "rw_asym", "linear"]
UTILITY = qb.Rule.from_equation("a*r^rho - b*Q", name="utility", bounds={"rho": (0.1, 4)})
SUBJECTS = 20
REPORTS = {"task": "report", "population": {}, "replications": 10}
CHOICES = {"task": "bandit", "population": {"beta": 5}, "replications": 5}
LONG = [100, 400, 1600]
GRADED_SD = 0.2


def run(name: str, models: object, **study: object) -> qb.Recovery:
    folder, cores = Path(sys.argv[1], name), int(sys.argv[2]) if len(sys.argv) > 2 else None
    size = {"subjects": SUBJECTS} if "trials" in study else {}
    result = qb.recover(models, **size, **study, seed=1, folder=folder, cores=cores)
    if not (folder / "report.html").exists():
        qb.report(result, folder)
    print(f"\n== {name} ({time.process_time():.0f} CPU s so far)", *result.cautions, flush=True)
    return result


def duels(result: qb.Recovery, rivals: list[str]) -> None:
    """How often the true one of qqw and a rival has the lower BIC, by subject and summed."""
    keys = ["model", "n_trials", "replication", "subject"]
    bic = result.fits.pivot(index=keys, columns="fitted", values="bic")
    for unit, scores in (("subjects", bic), ("studies", bic.groupby(keys[:3]).sum(skipna=False))):
        shares = {
            f"{true} over {other}": (scores.loc[true, true] < scores.loc[true, other])
            .groupby("n_trials")
            .mean()
            for rival in rivals
            for true, other in (("qqw", rival), (rival, "qqw"))
        }
        print(f"Share of {unit}\n{pd.DataFrame(shares).T.round(2)}")


def show(result: qb.Recovery, parameter: str) -> None:
    table = result.parameters.query("parameter == @parameter").set_index("n_trials")
    print(table[["rank_correlation", "rank_correlation_se", "median_error", "coverage"]].round(2))


def graded_reports(trials: int) -> pd.DataFrame:
    """The usual drifting design, with outcomes scattered around the rate."""
    table = qb.simulate("rw", subjects=SUBJECTS, trials=trials, seed=1)
    outcome = np.random.default_rng(1).normal(table["rate"], GRADED_SD).clip(0, 1)
    return table[["subject", "trial"]].assign(outcome=outcome, report=0.5)


def main() -> None:
    for name, study in (
        ("rules-reports", REPORTS | {"trials": [25, 50, 100, 200]}),
        ("rules-choices", CHOICES | {"trials": LONG}),
    ):
        result = run(name, ["qqw", *RIVALS], **study)
        duels(result, RIVALS)
        print(result.confusion.droplevel("n_subjects").round(2))

    short, quiet = {"trials": [50, 100, 200, 400], "replications": 5}, {"sigma": 0.04}
    for name, study in (
        ("exponent-reports", REPORTS | short),
        ("exponent-fixed-rate", REPORTS | short | {"environment": "fixed"}),
        ("exponent-quiet-reports", REPORTS | short | {"population": quiet}),
        ("exponent-choices", CHOICES | {"trials": LONG}),
    ):
        truth = {"exponent": (0.5, 4)}
        show(run(name, "qqw_free_exponent", parameters=truth, **study), "exponent")

    # Under qqw a value settles at the root of the outcome, so a rho near 1/2 is its closest mimic.
    fewer, graded = REPORTS | {"replications": 5}, Bandit(reverse_every=25, noise=GRADED_SD)
    for name, study in (
        ("binary-reports", fewer | {"trials": [50, 100, 200]}),
        *(
            (f"graded-reports-{n}", fewer | {"environment": graded_reports(n)})
            for n in (50, 100, 200)
        ),
        ("binary-choices", CHOICES | {"trials": LONG}),
        ("graded-choices", CHOICES | {"trials": LONG, "environment": graded}),
    ):
        result = run(name, ["qqw", UTILITY], parameters={"rho": (0.3, 0.8)}, **study)
        duels(result, ["utility"])
        show(result, "rho")


if __name__ == "__main__":
    main()

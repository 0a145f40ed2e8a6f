"""What discovery finds in the published bandits, and how well it predicts subjects held out.

    python benchmarks/discovery_real_choices.py PYTHON_WITH_JAX [TABLE ...]

Each model is fitted hierarchically by MCMC, and scored by leaving out one subject at a time. The
found model's terms, and the best classic model, were chosen with all subjects in view, which
flatters both a little. The recurrent network is scored on five folds of subjects.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from measuring import HERE, in_new_process, stopwatch

import qqw_bayes as qb
from qqw_bayes.comparison.evidence import log_evidence

TABLES = ("lefebvre2017_exp1", "lefebvre2017_exp2", "palminteri2017_exp1", "chambon2020_exp4")
RIVALS = ("rw", "rw_asym", "rw+kernel", "qqw")
CLASSIC = ("rw+forgetting", "rw+fictive", "rw_asym+fictive", "pearce_hall", "ewa", "kalman")


def network_scores(python, trials):
    with tempfile.TemporaryDirectory() as folder:
        trials.table.to_csv(path := Path(folder) / "table.csv", index=False)
        return pd.Series(in_new_process(python, HERE / "baselines" / "recurrent_network.py", path))


def main(python, *tables):
    for name in tables or TABLES:
        trials = qb.datasets.load(name)
        with stopwatch() as taken:
            result = qb.discover(trials, seed=1, cores=1, progress=False)
        print(result, f"{taken['cpu']:.0f} CPU s", sep="\n", flush=True)
        models = {"found": result.model} | {x: x for x in (*RIVALS, *CLASSIC)}
        fits = {k: qb.fit(trials, x, seed=1, cores=1, progress=False) for k, x in models.items()}
        evidence = {label: log_evidence(fit) for label, fit in fits.items()}
        scores = pd.DataFrame({label: own["log_evidence"] for label, own in evidence.items()})
        scores["network"] = network_scores(python, trials)
        lead = scores.sub(scores["found"], axis=0)
        table = {
            "elpd": scores.sum(),
            "lead_over_found": lead.sum(),
            "se": lead.std() * len(lead) ** 0.5,
            "converged": {label: fit.converged for label, fit in fits.items()},
            "unreliable": {label: (~own["reliable"]).sum() for label, own in evidence.items()},
        }
        print(name, pd.DataFrame(table).round(1).to_string(na_rep=""), sep="\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

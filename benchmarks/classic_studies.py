"""Reproduce four published results with the classic models, and fit each model hierarchically.

    python benchmarks/classic_studies.py FOLDER [STUDY ...] [--subjects N]

FOLDER holds the authors' files as OWNER/REPOSITORY/PATH, as docs/classic-studies.md lists them.
The studies are collins, gershman, palminteri and fontanesi. Hierarchical fits have the default
sampler settings and run on one core. With --subjects, they take only the first N subjects.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special
from scipy.io import loadmat

import qqw_bayes as qb
from qqw_bayes.data.originals import timed_pairs

RUN = {"seed": 1, "cores": 1, "progress": False}
CARRIED_VALUES = Path(__file__).parent / "baselines" / "carried_values.stan"


def show(table):
    print(table.to_string(float_format="{:.3f}".format, na_rep=""), flush=True)


def hierarchical(label, table, model, subjects, **settings):
    """A default fit, with its verdict and time printed."""
    if subjects:
        table = table[table["subject"].isin(table["subject"].unique()[:subjects])]
    began = time.process_time()
    with warnings.catch_warnings(action="ignore", category=qb.ConvergenceWarning):
        fit = qb.fit(table, model, **RUN, **settings)
    print(f"\n{label}: {len(fit.subjects)} subjects, {time.process_time() - began:.0f} CPU s")
    print(fit.verdict)
    show(fit.group[["mean", "sd", "median", "lower", "upper"]])
    return fit


def collins(folder, subjects):
    folder = folder / "AnneCollins/WMH/RLWM"
    columns = {"subject": 0, "block": 1, "set_size": 2, "stimulus": 4, "choice": 9, "reward": 11}
    matrix = loadmat(folder / "DataSets/Expe1.mat")["expe_data"]
    stored = loadmat(folder / "Fits/FitRLWM_dataset1.mat", simplify_cells=True)
    # She leaves out missed trials, whose time is -1, and responses of 0.15 s or less.
    kept = matrix[(matrix[:, 13] > 0.15) & np.isin(matrix[:, 0], stored["subjects_list"])]
    table = pd.DataFrame(kept[:, list(columns.values())].astype(int), columns=list(columns))

    names = ["alpha", "stick", "rho", "forget", "epsilon", "bias_wm", "K"]
    ids = stored["subjects_list"].astype(str)
    values = pd.DataFrame(stored["All_Params"][1], ids, names)
    ours, hers = qb.log_likelihood(table, "rlwm", values)[ids], stored["All_fits"][:, 1, 1]
    print(f"{len(ours)} log-likelihoods sum to {ours.sum():.6f}, and hers to {hers.sum():.6f}.")
    print(f"The largest difference is {np.abs(ours - hers).max():.1e}. Her median estimates:")
    show(values.median())
    hierarchical("rlwm", table, "rlwm", subjects)


def variational_counts(log_evidence):
    """Dirichlet counts by the approximation of Stephan et al. (2009), which Gershman used."""
    counts = np.ones(log_evidence.shape[1])
    for _ in range(1000):
        counts = 1 + special.softmax(log_evidence + special.digamma(counts), axis=1).sum(axis=0)
    return counts


def gershman(folder, subjects):
    folder = folder / "sjgershm/exploration"
    stored = loadmat(folder / "bms_results.mat", simplify_cells=True)["bms_results"]
    absent = {
        "UCB": ["w_tu"],
        "Thompson": ["w_v", "w_ru"],
        "hybrid": ["w_v"],
        "value only": ["w_ru", "w_tu"],
    }
    for number, (first, second) in enumerate([(10, 0), (100, 100)], 1):
        table = pd.read_csv(folder / f"data{number}.csv").query("RT < 20000")
        table = table[["subject", "block", "trial", "choice", "reward"]]
        variances = {"var1": first, "var2": second, "var_noise": 10}
        fixed = {name: variances | dict.fromkeys(weights, 0) for name, weights in absent.items()}
        fits = {
            name: qb.fit(table, "kalman_exploration", "mle", fixed=held, **RUN)
            for name, held in fixed.items()
        }
        bic = np.column_stack([fit.subjects["bic"] for fit in fits.values()])
        counts = {"ours": variational_counts(-bic / 2), "his": stored[number - 1]["alpha"]}
        counts = pd.DataFrame(counts, list(fits))
        print(f"\nExperiment {number}: Dirichlet counts")
        show(counts.assign(difference=counts["ours"] - counts["his"]))
        hierarchical("hybrid", table, "kalman_exploration", subjects, fixed=fixed["hybrid"])
        hierarchical("all three weights", table, "kalman_exploration", subjects, fixed=variances)


def palminteri(folder, subjects):
    stored = loadmat(folder / "spalminteri/conf-bias-meta-analysis/P2017b.mat", simplify_cells=True)
    columns = {"pair": "sta", "choice": "cho", "outcome": "out", "outcome_unchosen": "cou"}
    table = pd.concat(
        (
            pd.DataFrame({ours: stored[his][k].astype(int) for ours, his in columns.items()})
            .assign(subject=k + 1)
            for k in range(len(stored["cho"]))
        ),
        ignore_index=True,
    )  # fmt: skip
    # His gamma prior has a scale of 5, and ours takes a rate.
    priors = dict.fromkeys(["alpha_con", "alpha_dis"], "beta(1.1, 1.1)")
    modes = qb.fit(table, "confirmation", "map", priors=priors | {"beta": "gamma(1.2, 0.2)"}, **RUN)
    biased = modes.subjects["alpha_con"] > modes.subjects["alpha_dis"]
    print(f"{biased.sum()} of {len(biased)} subjects show the bias. The means of their modes:")
    show(modes.subjects[["alpha_con", "alpha_dis", "beta"]].mean())
    hierarchical("confirmation", table, "confirmation", subjects)


def fontanesi(folder, subjects):
    path = folder / "laurafontanesi/rlssm/data/data_experiment.csv"
    stored = pd.read_csv(path, index_col=0).rename(columns={"participant": "subject"})
    table = timed_pairs([path])
    # With no weight on values, the bias towards the better option is a constant drift.
    constant = {"alpha": 0, "beta": 0}
    print("Hers: drift 0.903 (0.060), separation 1.808 (0.055), delay 0.742 (0.026)")
    hierarchical(
        "her diffusion", table, "rw+bias+lapse+ddm", subjects, fixed=constant | {"lapse": 0}
    )
    hierarchical("with contaminants", table, "rw+bias+ddm", subjects, fixed=constant)

    print("\nHers: alpha_pos 0.059 (0.011), alpha_neg 0.241 (0.035), beta 0.338 (0.049)")
    hierarchical("her softmax", stored, str(CARRIED_VALUES), subjects)
    start = {"q0": 27.5 / table["outcome"].max()}
    hierarchical("every block from 27.5", table, "rw_asym", subjects, fixed=start)


STUDIES = {study.__name__: study for study in (collins, gershman, palminteri, fontanesi)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("studies", nargs="*", choices=STUDIES)
    parser.add_argument("--subjects", type=int)
    arguments = parser.parse_args()
    for name in arguments.studies or STUDIES:
        print(f"\n=== {name.title()}", flush=True)
        STUDIES[name](arguments.folder, arguments.subjects)

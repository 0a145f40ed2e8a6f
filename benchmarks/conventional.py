"""Run the conventional Stan programs in baselines/, as the field does, and measure them."""

import json
import logging
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import cmdstanpy
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

HERE = Path(__file__).parent
RESULTS = HERE / "results"
TIDY = Path(os.environ.get("QQW_SHARED", HERE.parents[1] / "shared")) / "data" / "tidy"

cmdstanpy.utils.get_logger().setLevel(logging.ERROR)


def cpu_seconds():
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


@contextmanager
def stopwatch():
    """Measure CPU seconds, of this process and its finished children, and wall seconds."""
    cpu, wall, taken = cpu_seconds(), time.perf_counter(), {}
    yield taken
    taken.update(cpu=cpu_seconds() - cpu, wall=time.perf_counter() - wall)


@cache
def _sampler_cache():
    """A cache folder, and the files that a first fit of some other model leaves in it."""
    folder = tempfile.TemporaryDirectory()
    fit = "import qqw_bayes as qb; qb.fit(qb.simulate('random', 'bandit'), 'random')"
    own = os.environ | {"QQW_CACHE": folder.name}
    subprocess.run([sys.executable, "-Pc", fit], env=own, check=True, capture_output=True)
    return folder, set(Path(folder.name).rglob("*"))


def without_compiled_models():
    """An environment in which the sampler has been compiled before, and no model has."""
    folder, files = _sampler_cache()
    for path in set(Path(folder.name).rglob("*")) - files:
        path.unlink()
    return os.environ | {"QQW_CACHE": folder.name}


def in_new_process(*command):
    """The JSON that a script prints there."""
    ran = subprocess.run(command, env=without_compiled_models(), check=True, stdout=subprocess.PIPE)
    return json.loads(ran.stdout)


def compiled(program):
    """A baseline program, built with CmdStan's default options."""
    RESULTS.mkdir(exist_ok=True)
    source = shutil.copy2(HERE / "baselines" / f"{program}.stan", RESULTS)
    return cmdstanpy.CmdStanModel(stan_file=source)


def baseline_data(table):
    """The data of whichever baseline suits a table that has complete choices only."""
    sizes = table.groupby("subject", sort=False).size()
    data = {
        "n_subjects": len(sizes),
        "n_rows": len(table),
        "first_row": np.concatenate([[1], 1 + sizes.cumsum()]),
        "outcome": table["outcome"].to_numpy(float),
    }
    if "report" in table:
        has_report = table["report"].notna().to_numpy(int)
        return data | {"report": table["report"].fillna(0).to_numpy(), "has_report": has_report}
    if "choice" in table:
        context = table["context"].to_numpy(int) if "context" in table else np.ones(len(table), int)
        choice = table["choice"].to_numpy(int)
        sizes = {"n_contexts": context.max(), "n_options": choice.max()}
        return data | sizes | {"context": context, "choice": choice}
    return data | {name: table[name].to_numpy(int) for name in ("choice1", "state2", "choice2")}


def published_table(name):
    table = pd.read_csv(TIDY / f"{name}.csv")
    return table if "report" in table else table.dropna()


def mixing(draws):
    """ArviZ's bulk ESS and R-hat of each column of draws shaped (chain, draw, column)."""
    axes = {"chain_axis": 0, "draw_axis": 1}
    return array_stats.ess(draws, method="bulk", **axes), array_stats.rhat(draws, **axes)


def hierarchical_summary(group, subjects, taken):
    """What is compared, from group draws (means, then SDs) and subject-level draws."""
    (group_ess, group_r_hat), (subject_ess, subject_r_hat) = mixing(group), mixing(subjects)
    return taken | {
        "group_ess": group_ess.min(),
        "subject_ess": np.median(subject_ess),
        "group_r_hat": group_r_hat.max(),
        "subject_r_hat": subject_r_hat.max(),
        "group_means": group.mean(axis=(0, 1)).tolist(),
        "group_sds": group.std(axis=(0, 1)).tolist(),
    }


def by_chain(fit, names):
    """CmdStan's draws of some variables, shaped (chain, draw, column)."""
    shape = (fit.chains, fit.num_draws_sampling, -1)
    return np.concatenate([fit.stan_variable(name).reshape(shape) for name in names], axis=2)


def run_hierarchical(program, table, subject_variables):
    model = compiled(program)
    with stopwatch() as taken:
        fit = model.sample(
            data=baseline_data(table),
            chains=2,
            parallel_chains=1,
            iter_warmup=500,
            iter_sampling=1000,
            adapt_delta=0.95,
            seed=1,
            show_progress=False,
        )
    group = by_chain(fit, ["group_mean", "group_sd"])
    return hierarchical_summary(group, by_chain(fit, subject_variables), taken)


def run_each_subject(table):
    """One default CmdStanPy call for each subject. Returns the time and each one's draws."""
    model = compiled("report_qqw_one_subject")
    with stopwatch() as taken:
        draws = [
            by_chain(model.sample(data=baseline_data(own), seed=1, show_progress=False), ["z"])
            for _, own in table.groupby("subject", sort=False)
        ]
    return taken, draws

"""What the benchmarks share: clocks, new processes, the published tables, and sampling rates."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

HERE = Path(__file__).parent
RESULTS = HERE / "results"
TIDY = Path(os.environ.get("QQW_SHARED", HERE.parents[1] / "shared")) / "data" / "tidy"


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

"""Studies and per-subject fits on a real Dask cluster, on this machine's loopback interface."""

import os

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import qqw_bayes as qb
from qqw_bayes.cli import main

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::qqw_bayes.ConvergenceWarning")]
STUDY = {
    "models": ["rw", "wsls"],
    "task": "bandit",
    "subjects": 10,
    "trials": [20, 30, 40],
    "seed": 1,
}


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize("method", ["mle", "map", "mcmc"])
def test_a_per_subject_fit_is_identical_on_a_cluster(client, method):
    trials = qb.read_trials(qb.simulate("rw", "bandit", subjects=270, trials=100, seed=1))
    how = {"pooling": "none", "starts": 4, "draws": 20, "warmup": 50, "budget": 1, "seed": 1}
    before = tasks_done(client)
    with joblib.parallel_config(backend="dask", client=client):
        there = qb.fit(trials, "rw", method, **how)
    assert tasks_done(client) - before >= 2
    here = qb.fit(trials, "rw", method, cores=1, **how)
    np.testing.assert_array_equal(there.inputs(), here.inputs())


def test_the_command_takes_a_scheduler(client, tmp_path):
    line = "recover --task bandit --model wsls --trials 20,30 --seed 1 --no-report --out"
    before = tasks_done(client)
    for name, place in (
        ("there", ["--scheduler", client.scheduler.address]),
        ("here", ["--cores", "1"]),
    ):
        with pytest.raises(SystemExit, match="0"):
            main([*line.split(), str(tmp_path / name), *place])
    assert tasks_done(client) - before == 2
    there, here = ((tmp_path / name / "estimates.csv").read_bytes() for name in ("there", "here"))
    assert there == here


def test_a_worker_that_dies_changes_nothing(client, tmp_path):
    class DieOnce(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing":
                try:
                    (tmp_path / "died").touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(1)

    workers = set(client.nthreads())
    client.register_plugin(DieOnce())
    with joblib.parallel_config(backend="dask", client=client):
        there = qb.recover(**STUDY)
    assert (tmp_path / "died").exists() and workers - set(client.nthreads())
    here = qb.recover(**STUDY, cores=1)
    assert there.estimates.equals(here.estimates) and there.fits.equals(here.fits)

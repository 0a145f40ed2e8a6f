import http.server
import pickle
import shutil
import threading
from functools import partial

import pandas as pd
import pytest

import qqw_bayes as qb
from qqw_bayes.data import originals

SMALL = "lefebvre2017_exp2"
TIMED = "fontanesi2019"


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def address(mirror):
    handler = partial(QuietHandler, directory=mirror)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """An empty cache, and a mirror that keeps a forgotten argument from reaching GitHub."""
    monkeypatch.setenv("QQW_DATA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("QQW_DATA_MIRROR", str(tmp_path / "my mirror"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def cached(tmp_path):
    return [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


@pytest.mark.parametrize("name", qb.datasets.available().index.drop(TIMED))
@pytest.mark.slow
def test_download_equals_the_independently_tidied_table(name, address, shared):
    trials = qb.datasets.load(name, mirror=address)
    path = shared / "data" / "tidy" / f"{name}.csv"
    expected = pd.read_csv(path, dtype={"subject": str})
    pd.testing.assert_frame_equal(
        trials.table[expected.columns], expected, check_dtype=False, check_exact=True
    )
    pd.testing.assert_frame_equal(qb.read_trials(path).table, trials.table)
    listing = qb.datasets.available().loc[name]
    assert (trials.task, len(trials.subjects)) == (listing["task"], listing["subjects"])
    assert trials.outcome_scale == (9 if name == "kool2017_exp1" else 1)


def test_every_reference_table_is_listed(shared):
    names = {path.stem for path in (shared / "data" / "tidy").glob("*.csv")}
    assert set(qb.datasets.available().index) == names | {TIMED}


def test_timed_pairs_keep_what_the_authors_file_says(address, shared):
    trials = qb.datasets.load(TIMED, mirror=address)
    stored = pd.read_csv(shared / "data/classic/laurafontanesi/rlssm/data/data_experiment.csv")
    table = trials.table
    took_better = table["choice"] == table["option1"]
    assert (trials.task, len(trials.subjects)) == ("bandit", 27)
    assert took_better.tolist() == (stored["accuracy"] == 1).tolist()
    for ours, paid in ((took_better, "f_cor"), (~took_better, "f_inc")):
        shown = table["outcome"].where(ours, table["outcome_unchosen"])
        assert shown.tolist() == stored[paid].tolist()
    assert table["rt"].tolist() == stored["rt"].tolist()


def test_the_cache_serves_without_the_mirror_and_one_line_is_printed(address, capfd):
    qb.datasets.load(SMALL, mirror=address, quiet=True)
    assert len(qb.datasets.load(SMALL).subjects) == 35
    (line,) = capfd.readouterr().err.splitlines()
    assert "cite: Lefebvre" in line


def test_a_copied_cache_is_a_mirror(address, tmp_path):
    qb.datasets.load(SMALL, mirror=address, cache=tmp_path / "my mirror")
    assert len(qb.datasets.load(SMALL).subjects) == 35


def test_a_damaged_cache_is_replaced(address, tmp_path):
    qb.datasets.load(SMALL, mirror=address)
    cached(tmp_path)[0].write_bytes(b"cut short")
    assert len(qb.datasets.load(SMALL, mirror=address).subjects) == 35


def test_a_changed_file_is_refused_and_not_kept(shared, tmp_path):
    copy = tmp_path / "my mirror" / "spalminteri"
    shutil.copytree(
        shared / "data" / "originals" / "spalminteri", copy, copy_function=shutil.copyfile
    )
    next(copy.rglob("L2017b.mat")).write_bytes(b"<html>Please sign in</html>")
    with pytest.raises(qb.QqwError, match="hash differs"):
        qb.datasets.load(SMALL)
    assert cached(tmp_path) == []


def test_a_server_without_the_file_is_explained(address):
    with pytest.raises(qb.QqwError, match=r"(?s)404.*QQW_DATA_MIRROR"):
        qb.datasets.load(SMALL, mirror=f"{address}/elsewhere")


def test_a_folder_without_the_file_is_explained():
    with pytest.raises(qb.QqwError, match=r"Cannot fetch study1 from .*my mirror"):
        qb.datasets.load("study1")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(qb.QqwError, match=r"no dataset 'study3'.*study1"):
        qb.datasets.load("study3")


def test_a_pickle_cannot_run_code(tmp_path):
    class Toucher:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "a.csv").write_text("ID,trial,reported_q\n1,1,0.5\n")
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(Toucher()))
    with pytest.raises(qb.QqwError, match="asks to run"):
        originals.reports([tmp_path / "a.csv", tmp_path / "a.pkl"])
    assert not (tmp_path / "ran").exists()

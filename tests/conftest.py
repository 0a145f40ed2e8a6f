import gc
import os
import shlex
import signal
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

# A run that was started in the background ignores Ctrl-C, and passes that on to its children.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The run's processes fill the cores already, and BLAS's threads would spin as they wait for one.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Start the longest tests first, so that no core is left with one at the end."""
    items.sort(key=lambda x: not (x.get_closest_marker("notebooks") or "cmdstan" in x.fixturenames))


def pytest_collection_finish():
    """Each full collection searches all the libraries and tests, so let them be rare."""
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def compiled_code_cache(tmp_path_factory, worker_id):
    """Unless QQW_CACHE is set, keep compiled code in one new folder for all the run's workers."""
    folder = tmp_path_factory.getbasetemp()
    fresh = (folder if worker_id == "master" else folder.parent) / "code"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QQW_CACHE", os.environ.get("QQW_CACHE") or str(fresh))
        yield


@pytest.fixture(scope="session")
def unoptimised_kernels():
    from qqw_bayes.engines import kernel

    return lru_cache(kernel._compiled.__wrapped__)


@pytest.fixture
def unoptimised(unoptimised_kernels, monkeypatch):
    """Compile kernels without LLVM's optimiser, which takes most of the time of a small run.

    It is for tests that run many programs briefly, and are about something other than the kernel.
    What it compiles stays out of the caches that other tests read.
    """
    import llvmlite.binding as llvm

    from qqw_bayes.engines import kernel
    from qqw_bayes.engines.kernel import machine

    def compiled(source, emit):
        text, notes = emit()
        with machine._LOCK:
            return machine.target_machine(effort=0).emit_object(llvm.parse_assembly(text)), notes

    monkeypatch.setattr(kernel, "kept_on_disk", compiled)
    monkeypatch.setattr(kernel, "_compiled", unoptimised_kernels)


def unavailable(reason):
    """Skip, unless this run is one in which nothing may be skipped."""
    if os.environ.get("QQW_NO_SKIP"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def shared():
    """The folder of published data and known answers, which is not part of this repository."""
    folder = Path(os.environ.get("QQW_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        unavailable(f"no reference data in {folder}; set QQW_SHARED")
    return folder


@pytest.fixture(scope="session")
def mirror(shared, tmp_path_factory):
    """A stand-in for GitHub. The classic studies' files are kept without their commit's folder."""
    folder, data = tmp_path_factory.mktemp("mirror"), shared.absolute() / "data"
    for owner in (data / "originals").iterdir():
        (folder / owner.name).symlink_to(owner)
    pinned = folder / "laurafontanesi/rlssm/raw/b8b8b590d31effee6b5309813196114f1c26fe27"
    if not pinned.exists():
        pinned.parent.mkdir(parents=True)
        pinned.symlink_to(data / "classic/laurafontanesi/rlssm")
    return folder


@pytest.fixture
def cmdstan(tmp_path_factory, monkeypatch):
    """The CmdStan engine, with a cache of this run's own. Unoptimised C++ compiles faster."""
    from qqw_bayes import QqwError
    from qqw_bayes.engines import cmdstan

    try:
        cmdstan.version()
    except QqwError as error:
        unavailable(str(error))
    monkeypatch.setenv("QQW_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("MAKEFLAGS", "O=0")
    return cmdstan


@pytest.fixture
def qqw(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder."""
    from qqw_bayes.cli import main

    monkeypatch.chdir(tmp_path)

    def run(line, *further):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([*shlex.split(line), *further])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code, out=out, err=err)

    return run

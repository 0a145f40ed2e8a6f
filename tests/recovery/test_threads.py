"""A study's pieces in threads of one process."""

import threading
import warnings

import pandas as pd
import pytest

import qqw_bayes as qb
from qqw_bayes.recovery import pieces, running

# Runs this short do not converge, so every fit would warn.
SHORT = {"method": "mcmc", "chains": 2, "draws": 20, "warmup": 50, "budget": 1}
SIZE = {"subjects": 6, "trials": [20, 30], "replications": 2, "seed": 1}


@pytest.mark.parametrize(
    "how",
    [{}, SHORT, SHORT | {"pooling": "none"}],
    ids=["mle", "hierarchical", "unpooled"],
)
def test_results_do_not_depend_on_the_number_of_cores(how):
    with warnings.catch_warnings(action="error", category=qb.ConvergenceWarning):
        filters = list(warnings.filters)
        several, one = (qb.recover("rw", "bandit", **SIZE, **how, cores=n) for n in (3, 1))
        assert warnings.filters == filters
    assert not one.n_failed
    pd.testing.assert_frame_equal(several.estimates, one.estimates, check_exact=True)
    pd.testing.assert_frame_equal(several.fits, one.fits, check_exact=True)


def test_a_piece_that_ends_leaves_the_others_silent(monkeypatch):
    tables, run = pieces._tables, running.run_piece
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def overlapping(study, piece):
        if piece.number == 2:
            assert first_in.wait(30)
        result = run(study, piece)
        first_out.set()
        return result

    def warning_late(study, piece):
        (first_in if piece.number == 1 else second_in).set()
        assert (second_in if piece.number == 1 else first_out).wait(30)
        warnings.warn("not converged", qb.ConvergenceWarning, stacklevel=1)
        return tables(study, piece)

    monkeypatch.setattr(running, "run_piece", overlapping)
    monkeypatch.setattr(pieces, "_tables", warning_late)
    with warnings.catch_warnings(action="error", category=qb.ConvergenceWarning):
        qb.recover("wsls", "bandit", **SIZE, cores=2)


def test_a_piece_that_is_stopped_is_not_kept_as_a_failure(tmp_path, monkeypatch):
    """The first piece ends, the third breaks, and the second is stopped inside its fit."""
    study = SIZE | {"models": "wsls", "task": "bandit", "trials": [20, 30, 40], "cores": 2}
    fit, fitting = pieces._fit, threading.Event()

    def troubled(study, piece, *rest):
        if piece.number == 3:
            assert fitting.wait(30)
            raise MemoryError
        for _ in range(3000 * (piece.number == 2)):
            fitting.set()
            fit(study, piece, *rest)
        return fit(study, piece, *rest)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(pieces, "_fit", troubled)
        qb.recover(**study, folder=tmp_path)
    assert [path.name for path in tmp_path.glob("pieces/*.json")] == ["piece-00001.json"]
    assert qb.recover(**study, folder=tmp_path).estimates.equals(qb.recover(**study).estimates)


@pytest.mark.parametrize(("task", "how"), [("report", {}), ("bandit", SHORT | {"sampler": "nuts"})])
@pytest.mark.slow
def test_programs_that_need_stans_autodiff_stack_do_not_crash(task, how):
    two, one = (qb.recover("rw", task, **SIZE, **how, cores=n) for n in (2, 1))
    assert not one.n_failed and two.estimates.equals(one.estimates)

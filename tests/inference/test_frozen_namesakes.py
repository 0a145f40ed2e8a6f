"""Names that were free in release 0.1.0 stay so in its fits. See format_1/namesakes/freeze.py."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qqw_bayes as qb

pytestmark = pytest.mark.usefixtures("unoptimised")

FOLDER = Path(__file__).parent / "format_1" / "namesakes"


@pytest.mark.parametrize("name", ["bandit", "equation", "report", "two_step"])
def test_the_likelihood_is_that_of_the_release_also_after_saving_again(name, tmp_path):
    frozen, old = pd.read_csv(FOLDER / f"{name}.csv"), qb.load(FOLDER / f"{name}.nc")
    old.save(tmp_path / "fit.nc")
    for fit in (old, qb.load(tmp_path / "fit.nc")):
        scored = qb.log_likelihood(fit.trials, fit.model, fit.subjects)
        assert_allclose(scored, frozen["log_lik"], rtol=1e-9)
        assert_array_equal(fit.problem.n_obs, frozen["n_obs"])


def test_a_fit_whose_parameter_is_named_like_a_column_compares_and_is_checked():
    fits = {name: qb.load(FOLDER / f"{name}.nc") for name in ("bandit", "equation")}
    frozen = pd.read_csv(FOLDER / "comparison.csv", index_col=0)["bic"]
    assert_allclose(qb.compare(fits).table["bic"][frozen.index], frozen, atol=0.05)
    checks = qb.predictive(fits["equation"], draws=5)
    assert checks.query("check == 'win_stay_lose_shift'")["n"].sum() == 3 * 29
    with pytest.raises(qb.QqwError, match="named like the column"):
        qb.fit(fits["equation"].trials, "stake*(r - Q)", "map")

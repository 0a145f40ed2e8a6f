"""Plots show the results' own figures, and users' text stays text."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import qqw_bayes as qb
from qqw_bayes.recovery.ranks import ecdf_and_band, uniformity

MARKUP = r"=<script>$\undefined$</script>"


def test_the_scatter_and_the_matrices_hold_the_results(two_models):
    beta = two_models.estimates.query("parameter == 'beta'")
    points = qb.plot.recovery(two_models, "rw").axes[1].collections[0].get_offsets()
    np.testing.assert_array_equal(points, beta[["true", "estimate"]])
    tables = two_models.confusion, two_models.inversion
    for panel, table in zip(qb.plot.confusion(two_models).axes, tables, strict=True):
        np.testing.assert_array_equal(panel.images[0].get_array(), table)
    (shown,) = qb.plot.tradeoffs(two_models).axes[0].texts
    assert shown.get_text() == f"{two_models.tradeoffs['error_correlation'].item():.2f}"


def test_labels_stay_text_in_a_grids_plots_page_and_files(tmp_path):
    models = {MARKUP: "wsls", "coin": "random"}
    result = qb.recover(models, "bandit", subjects=6, trials=[10, 30], cores=1, seed=1)
    curve = qb.plot.design(result).axes[0].containers[0].lines[0].get_xydata()
    assert curve.tolist() == [[n, result.at(result.confusion, (6, n)).iloc[0, 0]] for n in (10, 30)]
    html = qb.report(result, tmp_path).read_text()
    assert "<script" not in html and "&lt;script&gt;" in html and html.count("<img") == 4
    assert "<script" not in result._repr_html_()
    result.save(tmp_path)
    assert f",'{MARKUP}" in (tmp_path / "confusion.csv").read_text()


def test_ranks_that_pile_up_at_zero_leave_the_band():
    result = qb.calibrate("wsls", "bandit", subjects=40, trials=5, pooling="none", seed=1)
    piled = replace(result, ranks=result.ranks.assign(rank=result.ranks["rank"] / 10))
    for shown, title, within in ((result, "epsilon", True), (piled, "epsilon: FAILED", False)):
        panel = qb.plot.calibration(shown).axes[0]
        drawn = {artist.get_label(): artist for artist in panel.get_children()}
        edge = pd.DataFrame(drawn["band"].get_paths()[0].vertices).groupby(0)[1]
        points, height = drawn["ranks"].get_data()
        assert ((edge.min() <= height) & (height <= edge.max())).all() == within
        assert panel.get_title() == title
    # Every piled rank is below 0.1, so from there on the ECDF is 1.
    assert height[points >= 0.1] == pytest.approx(1 - points[points >= 0.1])


def test_uniform_ranks_leave_the_band_as_often_as_it_says():
    left = []
    for ranks in np.random.default_rng(1).random((4000, 200)):
        _, ecdf, least, greatest = ecdf_and_band(ranks, 0.1)
        left.append(((ecdf < least) | (ecdf > greatest)).any())
        assert left[-1] == (uniformity(ranks) <= 0.1)
    assert np.mean(left) == pytest.approx(0.1, abs=0.015)  # three standard errors


@pytest.mark.parametrize(
    ("plot", "arguments", "message"),
    [
        ("design", {}, "needs a grid"),
        ("tradeoffs", {"model": "wsls"}, "one parameter"),
        ("recovery", {"model": "qqw"}, "no model 'qqw'"),
        ("confusion", {"size": (1, 1)}, r"are \[\(40, 80\)\]"),
        ("calibration", {}, "result of calibrate"),
    ],
)
def test_a_plot_that_the_study_cannot_give_is_refused(two_models, plot, arguments, message):
    with pytest.raises(qb.QqwError, match=message):
        getattr(qb.plot, plot)(two_models, **arguments)

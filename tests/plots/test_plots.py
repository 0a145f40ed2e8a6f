import io

import matplotlib
import numpy as np
import pytest
from known_fits import known_fit
from matplotlib.figure import Figure

import qqw_bayes as qb

NOT_MATHS = r"$\broken{$"


def rendered(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=40)
    return figure


def line(ax, label):
    return next(drawn for drawn in ax.lines if drawn.get_label() == label)


@pytest.fixture(scope="module")
def fits():
    table = qb.simulate("rw", "bandit", subjects=[NOT_MATHS, "b", "c"], trials=30, seed=1)
    quick = {"seed": 1, "progress": False, "cores": 1}
    with pytest.warns(qb.ConvergenceWarning):
        pooled = qb.fit(table, "rw", chains=2, draws=20, warmup=50, budget=1, **quick)
    return pooled, qb.fit(table, "rw", method="map", **quick)


@pytest.mark.parametrize(
    ("task", "curve", "column"),
    [
        ("report", "belief", "belief"),
        ("bandit", "option 2", "value_2"),
        ("two_step", "model-based", "value_mb_lead"),
    ],
)
def test_games_and_checks_show_their_tables(task, curve, column):
    settings = dict(matplotlib.rcParams)
    table = qb.simulate("rw", task, subjects=["a", NOT_MATHS], trials=30, seed=1)
    fit, own = known_fit(table, "rw"), table[table["subject"] == NOT_MATHS]
    for source in (table, fit):
        figure = qb.plot.game(source, NOT_MATHS)
        np.testing.assert_allclose(line(figure.axes[0], curve).get_ydata(), own[column])
    rendered(figure)
    expected = own["expected_report" if task == "report" else "probability_1"]
    ax = qb.plot.trajectory(fit, subject=NOT_MATHS).axes[0]
    np.testing.assert_allclose(line(ax, "rw").get_ydata(), expected)

    checks = qb.predictive(fit, "one_step", draws=5)
    ax = rendered(qb.plot.predictive(checks)).axes[0]
    first = checks[checks["check"] == checks["check"][0]]
    assert ax.get_title().endswith("(one-step)")
    np.testing.assert_allclose(ax.lines[0].get_ydata(), first["predicted"])
    assert dict(matplotlib.rcParams) == settings


def test_shrinkage_joins_each_subjects_two_estimates(fits):
    ax = Figure().add_subplot()
    assert rendered(qb.plot.subjects(*fits, parameters="alpha", ax=ax)) is ax.figure
    order = fits[0].subjects["alpha"].sort_values().index
    joined = np.array(ax.collections[0].get_segments())[:, :, 1]
    np.testing.assert_allclose(joined.T, [fit.subjects["alpha"][order] for fit in fits])
    assert "rw (hierarchical) (not converged)" in ax.get_legend_handles_labels()[1]


def test_posteriors_overlay_draws_and_optima(fits):
    ax = rendered(qb.plot.posteriors(*fits)).axes[1]
    assert ax.lines[0].get_xdata()[0] == fits[0].idata["posterior"]["beta_median"].min()
    assert line(ax, "rw (map)").get_xdata()[0] == fits[1].subjects["beta"].median()


def test_bad_requests(fits):
    other = known_fit(qb.simulate("rw", "bandit", subjects=[NOT_MATHS], seed=2), "rw")
    for plot, message in (
        (lambda: qb.plot.subjects(fits[0], parameters="a"), "no parameter 'a'"),
        (lambda: qb.plot.posteriors(fits[0], ax=Figure().add_subplot()), "2 panel"),
        (lambda: qb.plot.game(fits[1], "nobody"), "no subject"),
        (lambda: qb.plot.trajectory(fits[1], other), "different trials"),
        (lambda: qb.plot.predictive(fits[1], other), "different trials"),
        (lambda: qb.plot.posteriors("rw"), "got str"),
    ):
        with pytest.raises(qb.QqwError, match=message):
            plot()

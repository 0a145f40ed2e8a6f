"""Cheap parts on the real data, against values recomputed by an independent implementation."""

import pytest

import qqw_bayes as qb
from qqw_bayes.reproduction import article

pytestmark = pytest.mark.slow


@pytest.fixture
def reproduce(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("QQW_DATA_CACHE", str(tmp_path / "cache"))
    mirror = shared / "data" / "originals"
    return lambda part: qb.reproduce(tmp_path, part, mirror=mirror, cores=1, progress=False)


def test_a_bandit_row_of_table_1(reproduce, monkeypatch):
    name = "lefebvre2017_exp2"
    monkeypatch.setattr(article, "TABLE_1", {name: article.TABLE_1[name]})
    tables = reproduce("table1").tables["table1"]
    assert tables["figures"]["published_method"].tolist() == pytest.approx(
        [2513.32, 2557.25], abs=2
    )
    assert tables["figures"]["fair_map"].tolist() == pytest.approx([3309.1, 3353.1], abs=2)
    assert tables["leads"]["qqw_lead"].tolist() == pytest.approx([-44, -9], abs=4)


def test_the_stable_point_of_study_2(reproduce, monkeypatch):
    monkeypatch.setattr(article, "STUDIES", ("study2",))
    result = reproduce("stable_point")
    ours = result.tables["stable_point"]["figures"]["published_method"]
    assert ours.tolist() == pytest.approx([-0.0854, 0.2228, -0.3281, 0.3375], abs=1e-4)
    # Linear learners with noisy reports show the fall above the stable point too.
    assert result.overview().to_numpy().tolist() == [["yes", ""], ["yes", "no"]]

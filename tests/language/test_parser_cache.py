"""The parser works whatever has become of its cache."""

import pytest

from qqw_bayes.language import parse


@pytest.mark.parametrize("obstacle", ["cache", "cache/stan-parser", "cache/stan-parser/file"])
def test_a_cache_that_is_damaged_or_cannot_be_written(obstacle, tmp_path, monkeypatch, capfd):
    (tmp_path / obstacle).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / obstacle).write_text("something else")
    monkeypatch.setenv("QQW_CACHE", str(tmp_path / "cache"))
    code = "model { target += 1; }"
    for _ in range(2):
        assert parse._parser.__wrapped__().parse(code) == parse._parser().parse(code)
    assert capfd.readouterr().err == ""

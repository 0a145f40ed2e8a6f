import pytest


@pytest.fixture
def saved(tmp_path):
    """Write a program to a file, and give its path."""

    def save(code, name="mine.stan"):
        (tmp_path / name).write_text(code, encoding="utf-8")
        return str(tmp_path / name)

    return save

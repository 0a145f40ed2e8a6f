import ast
import re

import pytest

import qqw_bayes as qb


@pytest.fixture
def read(tmp_path):
    """Read text as the file study.csv. " / " stands for a line end."""

    def read_text(text, **options):
        path = tmp_path / "study.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.replace(" / ", "\n").encode())
        return qb.read_trials(path, **options)

    return read_text


@pytest.fixture
def refusal(read):
    """The message with which text is refused."""

    def message(text, **options):
        with pytest.raises(qb.QqwError) as caught:
            read(text, **options)
        return str(caught.value)

    return message


@pytest.fixture
def advised():
    """Read a source that must be refused naming `word`, by one of the refusal's ways out."""

    def follow(source, word, way=0, **options):
        with pytest.raises(qb.QqwError, match=re.escape(word)) as caught:
            qb.read_trials(source, **options)
        ways = re.findall(
            r"(?<=[a-z] )(?<!-missing )([a-z_]+=[\[{\"\d].*?) \(--", str(caught.value)
        )
        call = ast.parse(f"f({ways[way]})", mode="eval").body
        advice = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
        columns = options.get("columns", {}) | advice.get("columns", {})
        return qb.read_trials(source, **options | advice | {"columns": columns})

    return follow

"""An error that comes after reading still names the file's row, as a spreadsheet shows it."""

import pandas as pd
import pytest
from messages import names

import qqw_bayes as qb

# Sorted by trial, the odd row is the second.
GOOD = {"subject": "a", "trial": [4, 3, 2, 1], "choice": [1, 2, 1, 2], "outcome": [1, 0, 1, 0]}
PROGRAM = """
data { int T; array[T] int choice; vector<upper=1>[T] outcome; }
parameters { real<lower=0, upper=1> p; }
model {
  for (t in 2:T) choice[t] ~ categorical_logit([p * outcome[t - 1], 0]'); }
"""


@pytest.mark.parametrize(
    ("model", "odd"),
    [
        ("prl_rp", {"choice": [1, 2, -1, 2]}),
        ("igt_orl", {"choice": [1, 2, 5, 2], "gain": 1, "loss": 0}),
        ("igt_orl", {"gain": 1, "loss": [0, 0, None, 0]}),
        ("mine.stan", {"outcome": [1, 0, 2, 0]}),
        ("mine.stan", {"choice": [1, 2, 3, 2]}),
        ("alpha * `stake` * (r - Q)", {"stake": [1, 2, None, 2]}),
    ],
)
def test_the_file_and_its_row_are_named(tmp_path, monkeypatch, model, odd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.stan").write_text(PROGRAM)
    (tmp_path / "study.csv").write_text("Title\n" + pd.DataFrame(GOOD | odd).to_csv(index=False))
    with pytest.raises(qb.QqwError) as caught:
        qb.fit("study.csv", model, "mle")
    assert names(str(caught.value), "study.csv, row 5", '"a"')


def test_a_row_is_found_among_files_and_under_any_index(tmp_path):
    table = pd.DataFrame(GOOD)
    for name in "ab":
        table.assign(subject=name).to_csv(tmp_path / f"{name}.csv", index=False)
    assert names(qb.read_trials(tmp_path).select("b").place(1), "row 4", tmp_path / "b.csv")
    for index in (list("wxyz"), [7, 7, 8, 8], [9, 3, 5, 1]):
        assert names(qb.read_trials(table.set_axis(index)).place(1), "DataFrame", "row 2")

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import stanli
import typer

import qqw_bayes as qb
from qqw_bayes.cli import runs
from qqw_bayes.cli.commands import app
from qqw_bayes.models.rules import RULES
from qqw_bayes.models.tasks import TASKS

DOCS = Path(__file__).parents[2] / "docs"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "qqw_bayes", "compare", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target-accept" in ran.stdout
    assert not re.search(r"\| +(numpy|pandas|rich|stanli|matplotlib)\b", ran.stderr)


@pytest.mark.parametrize("task", TASKS)
def test_a_simulated_table_is_repeatable_and_readable(qqw, task):
    line = f"simulate --task {task} --model qqw --subjects 3 --trials 25 --parameter a=0.3 --seed 2"
    assert qqw(f"{line} --out one.csv").code == qqw(f"{line} --out two.csv").code == 0
    assert Path("one.csv").read_bytes() == Path("two.csv").read_bytes()
    trials = qb.read_trials("one.csv")
    assert (trials.task, len(trials.table), set(trials.table["true_a"])) == (task, 75, {0.3})
    assert "--force" in qqw(f"{line} --out one.csv").err
    assert qqw(f"{line} --out one.xlsx").code == 1


def test_models_lists_the_whole_catalogue(qqw):
    words = set(re.findall(r"\+?\w+", qqw("models").out))
    assert words >= {*RULES, *(p.name for rule in RULES.values() for p in rule.parameters)}
    for name, task in TASKS.items():
        assert words >= {name, *task.WITHOUT_RULE, *(f"+{option}" for option in task.OPTIONS)}
    shown = qqw("models rw --task bandit --prior alpha=uniform(0,1)").out
    assert re.search(r"alpha +0 to 1 +uniform\(0, 1\) +0.05 to 0.95", shown)


@pytest.mark.parametrize("pooling", ["hierarchical", "none"])
def test_the_exported_program_runs_on_the_exported_data(qqw, choices, pooling):
    plain = qqw(f"stan-code rw --task bandit --pooling {pooling}").out
    assert plain == qb.Model("rw", "bandit").stan_code(pooling)
    line = f"stan-code rw --by alpha=half --pooling {pooling} --table choices.csv --data data.json"
    code = qqw(line).out
    data = json.loads(Path("data.json").read_text())
    if pooling == "none":
        assert (data["n_trials"], data["n_level_alpha"]) == (30, 2)
    else:
        assert (data["n_subjects"], data["n_coefficients"]) == (5, 3)
    model = stanli.bridgestan_model(mir=stanli.stan_to_mir(code), data=data)
    # A group has three medians, three spreads and three correlations.
    assert model.param_unc_num() == (3 if pooling == "none" else 5 * 3 + 9)
    assert "already exists" in qqw(line).err
    assert "--table" in qqw("stan-code rw --data other.json").err


def test_doctor_needs_the_embedded_engine_but_not_cmdstan(qqw, monkeypatch, tmp_path):
    monkeypatch.setenv("CMDSTAN", str(tmp_path / "nowhere"))
    ran = qqw("doctor")
    assert ran.code == 0 and "right answer" in ran.out and "CmdStan is not installed" in ran.out
    monkeypatch.setattr(stanli, "bridgestan_model", None)
    ran = qqw("doctor")
    assert ran.code == 1 and "Embedded engine: FAILED" in ran.out


@pytest.mark.slow
def test_the_demo_runs_twice_and_touches_no_earlier_file(qqw, monkeypatch):
    real = runs.fit_and_compare

    def quickly(trials, names, settings, how, outputs):
        quick = {"method": "mle", "starts": 2, "seed": 1}
        return real(trials, names, settings, quick, type(outputs)(outputs.folder, report=False))

    monkeypatch.setattr(runs, "fit_and_compare", quickly)
    assert qqw("demo").code == 0
    table = pd.read_csv("qqw-demo/comparison.csv")
    assert table["model"].tolist() == ["qqw", "rw+gain+bias", "rw"]
    Path("qqw-demo/trials.csv").write_text("mine")
    assert qqw("demo").code == 0 and Path("qqw-demo-2/comparison.csv").exists()
    assert qqw("demo --out qqw-demo").code == 1
    assert Path("qqw-demo/trials.csv").read_text() == "mine"


@pytest.mark.slow
def test_discover_writes_its_result_and_its_page(qqw):
    qqw("simulate --model rw --subjects 4 --trials 25 --seed 1 --out reports.csv")
    ran = qqw(
        "discover reports.csv --library rw --simulations 2 --resamples 10 --starts 2 --seed 1 "
        "--out found"
    )
    assert ran.code == 0, ran.err
    result = json.loads(Path("found/discovery.json").read_text())
    page = Path("found/report.html").read_text("utf-8")
    assert result["settings"]["resamples"] == 10 and result["supported_equation"] in ran.out
    assert page.index("Supported rule") < page.index("<table") and "Brunton" in page
    assert "left out here" not in page


def test_the_manual_names_every_option_and_its_commands_parse():
    manual = (DOCS / "command-line.md").read_text("utf-8")
    described = set(re.findall(r"--[a-z-]+", manual + (DOCS / "data.md").read_text("utf-8")))
    commands = typer.main.get_command(app).commands
    for command in commands.values():
        flags = {(p.secondary_opts or p.opts)[0] for p in command.params}
        assert {flag for flag in flags if flag.startswith("--")} <= described
    lines = re.findall(r"^qqw ([^#>\n]*)", manual.replace("\\\n", ""), re.MULTILINE)
    assert len(lines) > 8
    for name, *arguments in map(shlex.split, lines):
        commands[name].make_context(name, arguments)

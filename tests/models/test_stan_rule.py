"""Rules from Stan files, and the records that bring any rule back from a saved fit."""

import json
from dataclasses import replace

import pytest

import qqw_bayes as qb
from qqw_bayes.engines import rehearsal
from qqw_bayes.models.rule_records import rule_from_record, rule_to_record
from qqw_bayes.models.rules import RULES, STAN_MODELS

pytestmark = pytest.mark.usefixtures("unoptimised")

PEARCE_HALL = """functions {
  // Surprise sets the rate. A brace in a comment: }
  real rule_step(real goal, real value, real attention, real kappa) {
    return kappa * attention * (goal - value);
  }
  real next_attention(real goal, real value, real attention, real eta) {
    return attention + eta * (abs(goal - value) - attention);
  }
}"""
STEP = "real rule_step(real goal, real value, real a) { return a * (goal - value); }"


@pytest.fixture
def stan_file(tmp_path):
    def write(code):
        path = tmp_path / "My+Rule.stan"
        path.write_text(code)
        return path

    return write


def test_a_rule_with_a_state_follows_a_plain_loop(stan_file):
    model = qb.Model(f"{stan_file(PEARCE_HALL)}+iid")
    assert model.name == "My+Rule.stan+iid"
    assert model.free == ("kappa", "eta", "attention0", "q0", "sigma")
    values = {"kappa": 0.6, "eta": 0.3, "attention0": 0.8, "q0": 0.4, "sigma": 0.1}
    table = qb.simulate(model, subjects=1, trials=40, parameters=values, seed=1)
    value, attention, expected = 0.4, 0.8, 0
    for outcome, report in zip(table["outcome"], table["report"], strict=True):
        error = outcome - value
        value += 0.6 * attention * error
        attention += 0.3 * (abs(error) - attention)
        expected += 1.383646559789373 - 50 * (report - value) ** 2  # log N(report | value, 0.1)
    assert qb.log_likelihood(table, model, values).item() == pytest.approx(expected)


def test_a_stan_rule_fits_as_its_built_in_twin(stan_file):
    table = qb.simulate("rw", "bandit", subjects=2, seed=1)
    ours, built_in = (qb.fit(table, m, "mle", seed=1) for m in (str(stan_file(STEP)), "rw"))
    assert ours.subjects["a"].tolist() == pytest.approx(built_in.subjects["alpha"].tolist())


def test_a_rule_may_call_our_helpers(stan_file):
    table = qb.simulate("qqw", "bandit", subjects=2, seed=1)
    code = """real rule_step(real goal, real value, real a, real b) {
      return positive_part(a) * goal - guard(b * square(value), value);
    }"""
    values = {"a": 0.4, "b": 0.9, "beta": 3}
    ours, built_in = (qb.log_likelihood(table, m, values) for m in (str(stan_file(code)), "qqw"))
    assert ours.tolist() == pytest.approx(built_in.tolist())


@pytest.mark.parametrize("name", ["rw_decay", "kalman"])
def test_a_built_in_rules_file_can_be_a_users(name):
    rule = qb.Rule.from_stan(STAN_MODELS / "rules" / f"{name}.stan")
    assert rule.arguments["rule_step"] == RULES[name].arguments["rule_step"]


def test_divergence_is_caught(stan_file):
    table = qb.simulate("rw", subjects=2, trials=40, seed=1)
    runaway = STEP.replace("a *", "(1e20 + a) *")
    with pytest.raises(qb.QqwError, match="diverges"):
        qb.fit(table, qb.Rule.from_stan(stan_file(runaway)), "mle", starts=2)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (f"#include helpers.stan\n{STEP}", "#include"),
        (STEP.replace("return", "print(a); return"), "'print'"),
        (STEP.replace("return", "while (1) {} return"), "'while'"),
        (f"functions {{ {STEP} }} model {{ real x; }}", "only function definitions"),
        (STEP[:-1], "matching braces"),
        (STEP.replace("rule_step", "step_size"), "defines no rule_step"),
        (STEP.replace("real", "vector"), "Write real in place of vector"),
        (STEP.replace("real a", "real sigma"), "parameter of a task"),
        (f"real guard(real x) {{ return x; }} {STEP}", "in use"),
        (STEP * 2, "twice"),
    ],
)
def test_what_is_refused_and_why(stan_file, code, message):
    with pytest.raises(qb.QqwError, match=message):
        qb.Rule.from_stan(stan_file(code))
    with pytest.raises(qb.QqwError, match=message):
        rule_from_record({"kind": "stan", "name": "saved", "text": code})


def test_stans_refusal_names_the_file_and_its_line(stan_file):
    with pytest.raises(qb.QqwError, match=r"(?s)My\+Rule\.stan', line 7.*surprise"):
        qb.Rule.from_stan(stan_file(PEARCE_HALL.replace("abs(goal - value)", "surprise")))


def test_helpers_that_would_keep_stan_busy_for_years_are_refused(stan_file, monkeypatch):
    monkeypatch.setattr(rehearsal, "SECONDS", 1)
    code = "real g0(real x) { return x; }" + STEP.replace("a *", "g40(a) *")
    for k in range(40):
        code += f"real g{k + 1}(real x) {{ return g{k}(x) * g{k}(x + 1); }}"
    with pytest.raises(qb.QqwError, match="within the limits"):
        qb.Rule.from_stan(stan_file(code))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(qb.QqwError, match=r"Cannot read the rule .*absent\.stan"):
        qb.Model(str(tmp_path / "absent.stan"))


def test_every_kind_of_rule_comes_back_from_json(stan_file):
    settings = {"bounds": {"eta": (None, None), "kappa": (2, None)}, "typical": {"eta": -3}}
    own = [
        qb.Rule.from_stan(stan_file(PEARCE_HALL), **settings),
        qb.Rule.from_equation("kappa*r/eta - b*Q^p", name="mine", **settings),
        qb.Rule.from_equation("0.2*(r - Q)"),
    ]
    for rule in (*RULES.values(), *own):
        text = json.dumps(rule_to_record(rule), allow_nan=False)
        assert rule_from_record(json.loads(text)) == rule


def test_records_that_could_not_be_trusted_are_refused():
    with pytest.raises(qb.QqwError, match="by hand"):
        rule_to_record(replace(RULES["rw"], code=STEP))
    with pytest.raises(qb.QqwError, match="not one that this version knows"):
        rule_from_record({"kind": "built_in", "name": "newer"})
    with pytest.raises(qb.QqwError, match="Cannot read the equation"):
        rule_from_record({"kind": "equation", "name": "x", "text": "r; }"})

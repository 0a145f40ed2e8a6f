"""Equations as rules, against plain scalar oracles and the built-in rules."""

import json
import math
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from published_models import choice_model, choice_values

import qqw_bayes as qb
from qqw_bayes.discovery.changes import rule_step
from qqw_bayes.engines import embedded
from qqw_bayes.inference.likelihood import Likelihood, hold_to_stan
from qqw_bayes.models.expression import parse
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.rules import split_model_name
from qqw_bayes.models.tasks import TASKS

pytestmark = pytest.mark.usefixtures("unoptimised")

FUNCTIONS = {
    "exp": math.exp, "log": math.log, "sqrt": math.sqrt, "abs": abs, "tanh": math.tanh,
    "logistic": lambda x: 1 / (1 + math.exp(-x)), "min": min, "max": max,
}  # fmt: skip
EVERY_FORM = (
    "a*max(r - Q, 0)/(1 + t/tau) + b*min(r - Q, 0)*logistic(Q) - c*Q^p*tanh(sqrt(abs(Q)))"
    " - 0.01*Q^3*exp(-t/50)*log(2 + Q)"
)


def oracle(text, values):
    """Python's own reading of an equation that this file made."""
    return eval(text.replace("^", "**"), {"__builtins__": {}}, FUNCTIONS | values)


def combined(parts):
    forms = [
        "{} + {}", "{} - {}", "{}*{}", "({})*({})", "-({})*{}", "({})/(2 + abs({}))",
        "{} - ({})", "{}/2*{}", "min({}, {})", "max({}, {})", "tanh({})^2 - ({})^3",
        "(1 + abs({}))^tanh({})", "2^tanh({})/3/exp(tanh({}))", "sqrt(abs({}))*logistic({})",
    ]  # fmt: skip
    return st.builds(str.format, st.sampled_from(forms), parts, parts)


EQUATIONS = st.recursive(
    st.sampled_from(["Q", "r", "t", "a", "b", "2", "0.5", "1e-1"]), combined, max_leaves=8
).map("Q + 0.001*({})".format)


@given(EQUATIONS)
def test_stan_and_the_tidied_text_mean_what_python_would(text):
    values = {"Q": 0.3, "r": 1.0, "t": 3.0, "a": 0.2, "b": -0.7}
    expected, model = oracle(text, values), qb.Model(text)
    assert rule_step(model, values)(**values) == pytest.approx(expected, abs=1e-12)
    assert parse(text).evaluate(values) == pytest.approx(expected, abs=1e-12)
    assert parse(model.rule.equation) == parse(text)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("name", "equation"),
    [
        ("rw", "alpha*(r - Q)"),
        ("rw_asym", "alpha_pos*max(r - Q, 0) + alpha_neg*min(r - Q, 0)"),
        ("rw_decay", "exp(-t/decay_time)*(r - Q)"),
    ],
)
def test_an_equation_scores_as_its_built_in_rule(task, name, equation):
    table = qb.simulate(name, task, subjects=3, trials=40, seed=1)
    values = qb.true_parameters(table)
    expected = qb.log_likelihood(table, name, values)
    assert qb.log_likelihood(table, equation, values).tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize("options", ["", "+logit", "+iid+gain"])
def test_the_quadratic_equation_is_qqw_in_reports(options):
    ours, built_in = qb.Model(f"[a*r - b*Q^2]{options}"), qb.Model(f"qqw{options}")
    values = {"a": [0.1, 0.9], "b": [0.3, 0.2]}
    table = qb.simulate(ours, trials=40, parameters=values, seed=1)
    assert table.equals(qb.simulate(built_in, trials=40, parameters=values, seed=1))
    scores = [qb.log_likelihood(table, m, qb.true_parameters(table)) for m in (ours, built_in)]
    assert scores[0].tolist() == pytest.approx(scores[1].tolist(), abs=1e-10)
    for name, parameter in built_in.parameters.items():
        own = ours.parameters[name]
        assert (own.search_range, own.prior) == (parameter.search_range, parameter.prior)


def test_the_literal_quadratic_cases(shared):
    cases = json.loads((shared / "reference/choice_cases.json").read_text())["cases"]
    cases = [c for c in cases if c["rule"] == "qqw_literal" and c.get("trace") != "quadratic"]
    assert len(cases) == 19
    for dataset in {case["dataset"] for case in cases}:
        trials = qb.read_trials(shared / f"data/tidy/{dataset}.csv")
        name, settings = choice_model(dataset, "[a*r - b*Q^2]")
        for case in (c for c in cases if c["dataset"] == dataset):
            one = trials.select([case["subject"]])
            scored = qb.log_likelihood(one, name, choice_values(case["params"]), **settings)
            assert scored.item() == pytest.approx(case["loglik"], abs=1e-8), case


def test_the_rule_is_literal_below_zero():
    table = pd.DataFrame({"subject": "A", "choice": [1, 1, 2], "outcome": [-1, -1, 1]})
    trials = qb.read_trials(table, signed_outcomes=True)
    scored = qb.log_likelihood(trials, "a*r - b*Q^2", {"a": 0.5, "b": 0.4, "beta": 1, "q0": 0})
    values = [0, -0.5, -0.5 - 0.5 - 0.4 * 0.25]
    expected = sum(-math.log1p(math.exp(v)) for v in (values[0], -values[1], values[2]))
    assert scored.item() == pytest.approx(expected)


def test_a_runaway_value_cannot_make_choices_certain():
    # Option 1 falls to -1e23 without overflowing, and avoiding it would then score perfectly.
    table = pd.DataFrame({"subject": "A", "choice": [1] * 9 + [2] * 50, "outcome": 1})
    table.loc[:8, "outcome"] = -1
    trials = qb.read_trials(table, signed_outcomes=True)
    values = {"a": 0.9, "b": 0.3, "beta": 1e-30, "q0": 0}
    assert qb.log_likelihood(trials, "a*r - b*Q^2", values).item() == -math.inf


def test_the_clip_cannot_hide_divergence():
    # Beyond 2^53 the clip returns 0.5, which is just what this subject reports.
    table = pd.DataFrame({"subject": "A", "outcome": [0, 1] * 30, "report": 0.5})
    values = {"a": 0.5, "q0": 0.5, "sigma": 0.01}
    assert qb.log_likelihood(table, "[a*exp(t) + 0*Q]+iid", values).item() == -math.inf
    with pytest.raises(qb.QqwError, match="diverges"):
        qb.fit(table, "exp(t) + a*Q", "mle", starts=2, seed=1)
    with pytest.raises(qb.QqwError, match=r"diverges for subject .* on trial 5\b"):
        qb.simulate("exp(t) + a*Q", seed=1)


def test_gradients_survive_a_belief_of_exactly_zero():
    table = pd.DataFrame({"subject": "A", "outcome": [0] * 35 + [1] * 5, "report": 0.2})
    model = qb.Model(EVERY_FORM, fixed={"q0": 0})
    likelihood = Likelihood(Problem(qb.read_trials(table), model))
    total, gradient = likelihood.gradient_of_coefficients(np.zeros((1, len(model.free), 1)))
    assert np.isfinite(total).all() and gradient.any()
    hold_to_stan(likelihood.problem)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Q = a*r", "only the right side"),
        ("a*r - 2Q", "a name follows a number"),
        ("a r - Q", "write each product"),
        ("a*(r - Q", "brackets"),
        ("a(r - Q)", r"write a\*"),
        ("|r - Q|", r"abs\(x\)"),
        ("a*(r > Q)", "min and max"),
        ("max(r)", "takes 2"),
        ("exp*r", "may hold only"),
        ("Q.real", "may hold only"),
        ("r // Q", "may hold only"),
        ("r if Q else t", "write each product"),
        ("r; target += 1", "';' is not allowed"),
        ("open('rule')*r", "not allowed"),
        ("r*9^9^9", "not a finite number"),
        ("r/(1 - 1)", "divides by zero"),
        ("(" * 300 + "r" + ")" * 300, "too long"),
        ("a*R - b*Q", "write r for R"),
        ("a*t", "Nothing is learned"),
        ("", "Cannot read"),
        ("beta*(r - Q)", "parameter of a task.*beta1"),
        ("target*r", "reserved word"),
        ("a*r - value*Q", "in use.*value1"),
        ("a*r - a_spread*Q", "in use"),
        ("a*r - b*Q + bias", r"\[equation\]\+bias"),
        ("_a*r", "not a name"),
    ],
)
def test_what_is_refused_and_why(text, message):
    with pytest.raises(qb.QqwError, match=message):
        qb.Rule.from_equation(text)


@pytest.mark.parametrize("task", TASKS)
def test_a_rule_cannot_share_a_parameter_with_its_task(task):
    for options in ([], *([option] for option in TASKS[task].OPTIONS)):
        for name in qb.Model("rw", task, options=options).parameters.keys() - {"alpha"}:
            with pytest.raises(qb.QqwError, match=name):
                qb.Model(qb.Rule.from_equation(f"{name}*(r - Q)"), task, options=options)


@pytest.mark.parametrize("task", TASKS)
def test_every_accepted_name_compiles(task):
    """Each word of the programs is either refused as a parameter's name, or is harmless."""
    options = {"report": "+gain", "bandit": "+kernel+lapse", "two_step": "+side"}[task]
    program = qb.Model(f"rw{options}", task, by={"alpha": "x"}, correlated=True).stan_code()
    program = re.sub(r"(?s)//[^\n]*|/\*.*?\*/", "", program)
    accepted = []
    for word in sorted(
        {
            "lambda",
            "class",
            "lane",
            *re.findall(r"\b[a-zA-Z]\w*", program),
        }
    ):
        try:
            accepted += qb.Rule.from_equation(f"{word}*r").parameters
        except qb.QqwError:
            continue
    names = [parameter.name for parameter in accepted]
    assert {"lambda", "z", "fresh"} <= set(names)
    for some in (names[start : start + 60] for start in range(0, len(names), 60)):
        model = qb.Model(
            f"[r*({'+'.join(some)}) - exp(Q)^2]{options}", task, by=dict.fromkeys(some, "x")
        )
        embedded.check(model.stan_code("none"))
        embedded.check(model.replace(by={}, fixed=dict.fromkeys(some, 0.1)).stan_code())


def test_defaults_follow_a_parameter_s_role_and_the_user_s_settings():
    text = "a*exp(-t/tau)*r - b*Q^p + c + g*t"
    bounds = {"c": (-1, 1), "g": (None, 0)}
    rule = qb.Rule.from_equation(text, bounds=bounds, typical={"g": -0.001})
    found = {p.name: (p.lower, p.typical, p.upper) for p in rule.parameters}
    assert found == {
        "a": (0, 0.25, 1), "tau": (0, 20, math.inf), "b": (0, 0.25, 1), "p": (0.5, 1.75, 4),
        "c": (-1, 0, 1), "g": (-math.inf, -0.001, 0),
    }  # fmt: skip
    assert rule.parameters[-1].knee < 0.001


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bounds": {"b": (0, 1)}}, "has these: a"),
        ({"bounds": {"a": (1, 0)}}, "must rise"),
        ({"bounds": {"a": 1}}, "pair of numbers"),
        ({"typical": {"a": 2}}, "between its bounds"),
        ({"name": "wsls"}, "built-in"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(qb.QqwError, match=message):
        qb.Rule.from_equation("a*(r - Q)", **settings)


def test_a_rule_that_can_stretch_its_values_is_not_fitted_with_gain_and_bias():
    free = ["a*r - b*Q^2", "a*r - b*Q^p + c", "a*r/t - b*Q*r"]
    tied = ["a*(r - Q)", "a*r - a*Q", "a*r - b*tanh(Q)", "0.1*r - b*Q"]
    assert [qb.Rule.from_equation(x).scale_free for x in free + tied] == [True] * 3 + [False] * 4
    with pytest.raises(qb.QqwError, match="rescale"):
        qb.fit(qb.simulate("rw", subjects=1, seed=1), "[a*r - b*Q^2]+gain+bias", "mle")


def test_model_names_hold_equations_and_come_back_the_same():
    model = qb.Model(" [a*r+c - b*Q] + Kernel", "bandit")
    assert model.name == "[a*r + c - b*Q]+kernel"
    assert model.free == ("a", "c", "b", "beta", "kernel_rate", "kernel_weight")
    for again in (qb.Model(model.name, "bandit"), model.replace(fixed={"c": 0})):
        assert (again.name, again.rule, again.options) == (model.name, model.rule, model.options)
    assert split_model_name("rw-asym+gain") == ("rw-asym", ["gain"])
    with pytest.raises(qb.QqwError, match="Did you mean 'rw_asym'"):
        qb.Model("rw-asym")


def test_an_equation_is_fitted_saved_and_loaded(tmp_path):
    rule = qb.Rule.from_equation("a*(r - Q) + c", bounds={"c": (-0.2, 0.2)})
    truth = {"a": 0.3, "c": -0.04, "sigma": 0.03}
    fit = qb.fit(qb.simulate(rule, subjects=2, parameters=truth, seed=1), rule, "mle", seed=1)
    assert fit.subjects[list(truth)].mean().to_dict() == pytest.approx(truth, abs=0.015)
    fit.save(tmp_path / "fit.nc")
    loaded = qb.load(tmp_path / "fit.nc")
    assert loaded.model.rule == rule and loaded.subjects.equals(fit.subjects)

"""The embedded engine against CmdStan, on every rule in every task and on every option."""

import re

import numpy as np
import pytest
import stanli
from random_tables import MODELS, random_table, random_values

import qqw_bayes as qb
from qqw_bayes.engines import embedded
from qqw_bayes.models.problem import Problem

BLOCKS = ("functions", "data", "parameters", "transformed parameters", "model")


def lanes_case(model, table, **settings):
    trials = qb.read_trials(table, quiet=True)
    problem = Problem(trials, qb.Model(model, trials.task, **settings))
    values = random_values(model, trials.task)
    rng = np.random.default_rng(0)
    x = [
        values.get(name, p.value) * rng.uniform(0.8, 1, 3 * problem.n_levels(name))
        for name, p in problem.model.parameters.items()
    ]
    return *problem.lanes_program(np.arange(3), pointwise=False), np.concatenate([*x, np.ones(3)])


def sampled_case(model, task, pooling, lengths=(90, 47, 3), **settings):
    trials = qb.read_trials(random_table(task, lengths=lengths), quiet=True)
    problem = Problem(trials, qb.Model(model, task, **settings))
    code, data = problem.sampled_program(pooling)
    rng = np.random.default_rng(0)
    for hint in {"hint_precision", "hint_shift"} & set(data):
        data[hint] = rng.uniform(0, 2, data[hint].shape)
    return code, data, rng.normal(0, 0.4, stanli.Model(stan_code=code, data=data).n_unconstrained)


def all_cases():
    bandit, two_step = random_table("bandit"), random_table("two_step")
    unchosen = (1 - bandit["outcome"]).where(bandit["trial"] % 3 > 0)
    deterministic = two_step.drop(columns="choice2").assign(state2=two_step["choice1"])
    every_prior = {"q0": "beta(2, 3)", "gain": "gamma(2, 2)", "sigma": "lognormal(-2, 1)"}
    every_prior |= {"bias": "uniform(-1, 1)", "alpha": "normal(0.2, 0.3)"}
    return {
        f"{model} in {task}": lanes_case(model, random_table(task)) for task, model in MODELS
    } | {
        "equation": lanes_case("a*r - b*max(Q, 0.1)^p*exp(-t/tau)", bandit),
        "four options": lanes_case("qqw+kernel", random_table("bandit", n_options=4)),
        "unchosen": lanes_case("kalman", bandit.assign(outcome_unchosen=unchosen)),
        "deterministic": lanes_case("qqw+weighted", deterministic, by={"w": "stake"}),
        "noise by condition": lanes_case("rw", random_table("report"), by={"sigma": "stake"}),
        "published": sampled_case("qqw", "report", "none", preset="published"),
        "priors": sampled_case("rw+gain+bias", "report", "hierarchical", priors=every_prior),
        "group": sampled_case(
            "rw", "bandit", "hierarchical", formulas={"beta": "~ stake"}, correlated=True
        ),
        "retest": sampled_case("rw", "bandit", "hierarchical", (90, 70, 65), retest="block"),
    }


def side_by_side(cases):
    """One program that adds up many, so that the C++ compiler reads Stan's headers only once."""
    blocks, data = dict.fromkeys(BLOCKS, ""), {}
    for k, (code, own_data, _) in enumerate(cases):
        code = re.sub(r"/\*.*?\*/|//[^\n]*", "", code, flags=re.DOTALL)
        parts = dict(re.findall(r"^([a-z ]+) \{\n(.*?)^\}", code, flags=re.DOTALL | re.MULTILINE))
        declared = parts["parameters"] + parts["transformed parameters"]
        names = {
            *own_data,
            *re.findall(r"^  (?:vector|real|int) (\w+)\(", parts["functions"], re.MULTILINE),
        }
        names |= set(re.findall(r"^  (?:real |\w+\[.*?\] )+(\w+)", declared, re.MULTILINE))
        for block, text in parts.items():
            renamed = re.sub(rf"\b({'|'.join(names)})\b", rf"m{k}_\1", text)
            blocks[block] += f"{{\n{renamed}}}\n" if block == "model" else renamed
        data |= {f"m{k}_{name}": value for name, value in own_data.items()}
    return "\n".join(f"{block} {{\n{text}}}" for block, text in blocks.items()), data


# Stan's optimiser slows sharply on long programs, so the cases come in parts.
@pytest.mark.parametrize("part", range(4))
def test_log_densities_and_gradients_agree(cmdstan, part):
    cases = dict(list(all_cases().items())[8 * part : 8 * (part + 1) if part < 3 else None])
    points = [x for _, _, x in cases.values()]
    total, gradient = cmdstan.load(*side_by_side(cases.values())).gradient(np.concatenate(points))
    expected = np.split(gradient, np.cumsum([len(x) for x in points])[:-1])
    totals = []
    for (name, (code, data, x)), reference in zip(cases.items(), expected, strict=True):
        program = embedded.load(code, data)
        own_total, own_gradient = program.gradient(x)
        totals.append(own_total)
        assert np.abs(reference).max() > 1, name
        np.testing.assert_allclose(own_gradient, reference, rtol=1e-9, atol=1e-9, err_msg=name)
        if "lane_weight" in code:
            np.testing.assert_allclose(
                program.transformed(x), reference[-3:], rtol=1e-10, err_msg=name
            )
    assert sum(totals) == pytest.approx(total, rel=1e-11)


def test_the_known_fault_of_retained_loops_is_switched_off():
    code = """
    data { vector[32] s; } parameters { real b; }
    model {
      vector[2] p = rep_vector(0, 2);
      vector[2] a = p;
      for (t in 1:32) { a += b * p; p[1] = s[t]; if (b > 100) a += 1; }
      target += sum(a);
    }"""
    _, gradient = embedded.load(code, {"s": np.arange(1, 33)}).gradient(np.ones(1))
    assert gradient[0] == sum(range(32))

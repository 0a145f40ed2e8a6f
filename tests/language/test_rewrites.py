"""Printing and rewriting keep a program's meaning, by the judgement of stanli."""

import joined_programs
import numpy as np
import pytest
from random_programs import random_data, random_program

from qqw_bayes import QqwError
from qqw_bayes.language import printing, simplify
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import with_levels
from qqw_bayes.language.parse import parse_expression, parse_program
from qqw_bayes.language.trial_loop import gathered
from qqw_bayes.models.rules import STAN_MODELS


def density(program, data, **point):
    points = {name: [x] for name, x in point.items()}
    case = printing.program(program), data, points
    return joined_programs.log_likelihoods([case], joined_programs.by_stanli).item()


@pytest.mark.parametrize("seed", range(20))
def test_a_printed_program_reads_as_the_same_tree(seed):
    program = parse_program(random_program(seed))
    assert parse_program(printing.program(program)) == program


def test_printing_keeps_every_comment_of_our_own_files():
    for file in [*(STAN_MODELS / "tasks").iterdir(), *(STAN_MODELS / "populations").iterdir()]:
        text = file.read_text(encoding="utf-8")
        assert printing.program(parse_program(text)).split() == text.split(), file.name


@pytest.mark.parametrize(
    "text",
    [
        "-a ^ 2", "(-a) ^ 2", "a ^ 2 ^ 0.5", "(a ^ 2) ^ 0.5", "2 ^ -a", "a - (1 - a)", "- -a",
        "a / (2 * a)", "7 * 5 %/% 2", "(7 * 5) %/% 2", "7 % 4 * 2", "!0 + 1", "!(0 + 1)",
        "1 || 1 && 0", "(1 || 1) && 0", "2 < 1 == 0", "2 < (1 == 0)", "1 ? 0 : 1 ? 2 : 3",
        "(1 ? 0 : 1) ? 2 : 3", "(-[1, a]')[2]", "sum(2 * [1, a] .^ 2 ./ [3, 4])", "1./4",
        "([1, a]')[2]",
    ],
)  # fmt: skip
def test_operators_bind_as_they_do_in_stan(text):
    """stanli reads the text, and then the tree with brackets around every part."""

    def bracketed(node):
        compound = isinstance(node, t.Unary | t.Binary | t.Conditional)
        return t.Name(f"({printing.expression(node)})") if compound else node

    def value(code):
        code = f"transformed data {{ real a = 3; real x = {code}; }}"
        code += "parameters { vector[1] w; } model { target += x * w[1]; }"
        return joined_programs.by_stanli(code, {}, 1)

    tree = parse_expression(text)
    assert value(printing.expression(t.transform(tree, bracketed))) == value(text)
    assert parse_expression(printing.expression(tree)) == tree


@pytest.mark.parametrize(
    ("seed", "held"), list(enumerate([{"b": 0}, {"b": 1, "c": 0}, {"c": 1}] * 2))
)
def test_folding_and_pruning_keep_the_density(seed, held):
    program, point = parse_program(random_program(seed)), {"a": 0.4, "b": -0.8, "c": 0.3}
    small = simplify.fold(program, {name: t.Number.of(x) for name, x in held.items()})
    small = simplify.with_functions(simplify.prune(small))
    assert not t.names_in(small.model) & set(held)
    rest = {name: x for name, x in point.items() if name not in held}
    expected = density(program, random_data(seed), **point | held)
    assert density(small, random_data(seed), **rest) == pytest.approx(expected, abs=1e-12)


def test_a_real_that_is_held_at_a_whole_number_still_divides_as_a_real():
    program = parse_program(
        "parameters { real a; real b; } model { target += b / 2 + (a * (b - 1) + 1) / 4 + 7 / 2; }"
    )
    assert density(simplify.fold(program, {"b": t.Number("1")}), {}, a=5.0) == 3.75


def test_what_an_option_alone_needs_is_dropped():
    program = parse_program("""data { int n; vector[n] x; vector[n] y; }
        parameters { real a; real weight; }
        model { real trace = 0; for (i in 1:n) { trace += y[i]; x[i] ~ normal(a + weight * trace, 1); } }
    """)  # noqa: E501
    assert simplify.prune(simplify.fold(program, {"weight": t.Number("0")})) == parse_program("""
        data { int n; vector[n] x; } parameters { real a; }
        model { for (i in 1:n) x[i] ~ normal(a, 1); }""")


def test_a_long_sum_over_all_trials_becomes_a_loop():
    """The time must not double with each summand."""

    def program(code, summand):
        code = code.format(" + ".join([summand] * 40))
        return parse_program(f"data {{ vector[n_trials] x; }} model {{ {code} }}")

    looped = program("for (qqw_trial in 1:n_trials) target += {};", "x[qqw_trial]")
    assert gathered(program("target += sum({});", "x"), fuse=True) == looped.model


def learner(before, after=""):
    return parse_program(f"""data {{ int n_trials; vector[n_trials] x; }}
        parameters {{ real a; real start; }}
        model {{ vector[2] value;
          {before}
          for (t in 1:n_trials) {{ value += rate * (x[t] - value); target += value[2]; }}
          {after}
        }}""")


@pytest.mark.parametrize(
    "start", ["value = rep_vector(start + half, 2);", "for (k in 1:2) value[k] = start + half;"]
)
def test_derived_values_follow_each_trials_level_and_starts_take_the_first(start):
    program = learner(f"real half = a / 2; real rate; rate = square(half); {start}")
    x, a, levels = [1, 0, 4, 2], np.array([0.4, 1.4]), [2, 1, 1, 2]
    value, expected = 0.9 + a[1] / 2, 0
    for outcome, level in zip(x, levels, strict=True):
        value += (a[level - 1] / 2) ** 2 * (outcome - value)
        expected += value
    data = {"n_trials": 4, "x": x, "n_level_a": 2, "level_a": levels}
    data |= {"n_level_start": 3, "level_start": [3, 1, 2, 1]}
    found = density(with_levels(program, ["a", "start"]), data, a=a, start=[0.1, 0.2, 0.9])
    assert found == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("before", "after", "line"),
    [
        ("real rate = a;", "target += a;", 6),
        ("real rate = a; a ~ normal(0, 1);", "", 4),
        # This is no starting value, and cannot be worked out again on each trial.
        ("value = [1, 2]'; real rate = a * value[1];", "", 4),
    ],
)
def test_a_use_that_belongs_to_no_trial_is_refused_by_its_line(before, after, line):
    with pytest.raises(QqwError, match=f"Line {line} "):
        with_levels(learner(before, after), ["a"])

"""A model in words, as clauses of a methods text. They follow from the program that runs."""

import re
from collections.abc import Callable, Iterator

from qqw_bayes.language import printing
from qqw_bayes.language import tree as t
from qqw_bayes.models.classic.aliases import ALIASES
from qqw_bayes.models.classic.model import ClassicModel
from qqw_bayes.models.classic.tasks import CLASSIC
from qqw_bayes.models.coding import Coding
from qqw_bayes.models.own.model import ProgramModel
from qqw_bayes.models.own_rule import LARGEST_STEP
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.program import runnable
from qqw_bayes.models.rules import RULES, Rule

type Topic = Callable[[Problem], list[str]]

_NAME = r"(?:den )?[A-Z]\w+"
_CITATION = re.compile(rf"({_NAME}(?: and {_NAME}| et al\.)?) \((\d{{4}})\)")
_GUARD = (
    "the rule's decay is guarded: it acts towards 0 from either side and is at most |Q|, so it "
    "never carries a value past 0"
)
_DIVERGENCE = (
    f"parameters under which a change exceeds {LARGEST_STEP} in size, or is undefined, are "
    "ruled out"
)
# What each classic task's program does with any rule. A named model may do otherwise.
_CLASSIC = {
    "aversive": "the value Q is the risk of punishment, and choices follow a softmax of -beta "
    "times each threat's size times its risk, stretched around 0.5",
    "conditioning": "each cue has a value, and the response is normal around baseline + "
    "value_weight*Q; unless option every_trial is on, only trials with an outcome of 0 are scored",
    "gain_loss": "each option's gains and losses are learned as two values, and choices follow a "
    "softmax of beta times their difference",
    "go_no_go": "each cue has a value for pressing and one for holding back, and choices follow a "
    "softmax of beta*Q",
    "iowa": "the outcome r is the net payoff over payscale, with its size raised to the power "
    "curvature and a loss weighted by loss_weight, and choices follow a softmax of beta*Q",
    "working_memory": "choices mix a softmax of beta*Q with one of a fading working memory, whose "
    "weight is reliance*min(1, capacity/set size) (Collins & Frank, 2012)",
}


def learning(problem: Problem) -> list[str]:
    """What kind of model it is: its rule, or its program."""
    model = problem.model
    if not isinstance(model, ProgramModel):
        return _rule(model.rule, "logit" in model.options) if model.rule else []
    if not isinstance(model, ClassicModel):
        return [f"the likelihood is that of the Stan program {model.name}, written for one subject"]
    if alias := ALIASES.get(model.name):
        return [f"the likelihood is that of {model.name} ({alias.citation})"]
    name = model.name.partition("+")[0]
    if name in RULES:
        clauses = _rule(RULES[name], False)
    else:
        # A saved fit keeps a user's rule only in these words, and in its program.
        clauses = [model.summary.removeprefix("one in which ").partition("; ")[0]]
    clauses.append(_CLASSIC[model.source.family])
    options = CLASSIC[model.source.family].options
    return clauses + [f"option {k} is on: {options[k].meaning}" for k in model.source.options]


def _rule(rule: Rule, on_log_odds: bool) -> list[str]:
    change = "after an outcome r, the change in a value Q is "
    if rule.own_code:
        return [f"{change}given by the Stan functions of {rule.name}"]
    # A built-in rule's file names its sources.
    found = () if rule.equation else _CITATION.findall(rule.code)
    sources = "; ".join(f"{authors.replace(' and ', ' & ')}, {year}" for authors, year in found)
    step = rule.summary
    if "volatility" in rule.states:
        gain = "sqrt(w + v)" if on_log_odds else "(w + v)/(w + v + omega)"
        step = f"{gain}*(r - Q), where w and v are the variance and volatility of a {step}"
    timed = ["the time t counts the trials since values last started, from 1"]
    return [change + step + f" ({sources})" * bool(sources)] + timed * (
        "time" in rule.arguments["rule_step"]
    )


def safeguards(problem: Problem) -> list[str]:
    """What keeps values in range, as far as the compiled program has it."""
    model = problem.model
    if isinstance(model, ProgramModel):
        program = model.source.program
        clauses = list(dict.fromkeys(_clipped(program)))
        if not isinstance(model, ClassicModel):
            return clauses
    else:
        program, clauses = runnable(problem.recipe), []
    nodes = list(t.walk(program))
    if any(isinstance(x, t.Call) and x.function == "guard" for x in nodes):
        clauses.append(_GUARD)
    if any(isinstance(x, t.Text) and "diverged" in x.quoted for x in nodes):
        clauses.append(_DIVERGENCE)
    return clauses


def on_link_scale(parameter: Parameter) -> str:
    """The quantity that is normal over subjects, such as ``logit(alpha)`` or ``log(beta)``."""
    low, high = parameter.lower, parameter.upper
    value = f"{parameter.name} - {parameter.above}" if parameter.above else parameter.name
    if parameter.link == 2:
        return f"-log({high:g} - {value})"
    value += f" {'-' if low > 0 else '+'} {abs(low):g}" if parameter.link and low else ""
    if parameter.link == 3 and high - low != 1:
        value = f"{f'({value})' if ' ' in value else value}/{high - low:g}"
    return {1: f"log({value})", 3: f"logit({value})"}.get(parameter.link, value)


def _clipped(program: t.Program) -> Iterator[str]:
    for node in t.walk(program):
        if isinstance(node, t.Declare | t.Assign):
            match node.value:
                case t.Call("fmin", (t.Call("fmax", (_, low)), high)) | t.Call(
                    "fmax", (t.Call("fmin", (_, high)), low)
                ):
                    ends = " and ".join(map(printing.expression, (low, high)))
                    yield f"the variable {t.written_by(node)} is clipped to lie between {ends}"


def starting(problem: Problem) -> list[str]:
    """Where and when values start, and in what units."""
    model, trials = problem.model, problem.trials
    clauses, scale = list[str](), trials.outcome_scale
    if isinstance(model, ProgramModel):
        given = (f"{k} = {x:g}" for k, x in model.given.items() if isinstance(x, int | float))
        clauses += [f"the program is given {listed}" for listed in [", ".join(given)] if listed]
        if not (isinstance(model, ClassicModel) and "fresh" in model.source.columns):
            return clauses
    used = trials.table.iloc[problem.rows["row"]]
    levels = {
        by: used[trials.restarts].groupby(problem.rows[by]).nunique().max()
        for by in ("subject", "sequence")
    }
    varies = [k for k in trials.restarts if levels["subject"][k] > 1 == levels["sequence"][k]]
    afresh = f"afresh in each {' and '.join(varies)}" * bool(varies)
    if not model.rule:
        restarts = afresh and model.learner != "random"
        return clauses + [f"learning starts {afresh}"] * bool(restarts)
    share = model.parameters["q0"].value
    start = f"{share * scale:.4g}" if share is not None else "q0" + f"*{scale:g}" * (scale != 1)
    clauses.append(f"values start at {start}" + f", {afresh}" * bool(afresh))
    if scale != 1:
        clauses.append(f"in the rule alone, outcomes and values are divided by {scale:g}")
    return clauses


def responding(problem: Problem) -> list[str]:
    """How values become responses."""
    model = problem.model
    clauses = problem.task.mechanism(model, problem.rows, problem.constants)
    if isinstance(model, ProgramModel):
        clauses.append(f"the program scores {' and '.join(problem.task.responses) or 'the data'}")
    if model.settings["preset"]:
        clauses.append(
            "settings start from the published priors and conventions (LaFollette et al., 2025)"
        )
    return clauses


def varying(problem: Problem) -> list[str]:
    """What parameters depend on."""
    model, design = problem.model, problem.design
    if model.retest is not None:
        return [f"every parameter has a value for each level of {model.retest}"]
    clauses = [
        f"the parameter {name} has a value for each level of {by}" for name, by in model.by.items()
    ]
    sharing: dict[tuple[str, bool], list[str]] = {}
    for name, formula in model.formulas.items():
        key = formula.strip(), name in design.sloped
        sharing.setdefault(key, []).append(on_link_scale(model.parameters[name]))
    for (formula, sloped), names in sharing.items():
        slopes = ", with each subject's own slopes for what varies within subjects" * sloped
        each = f"each of {', '.join(names)}" if len(names) > 1 else names[0]
        clauses.append(f"the group's mean of {each} follows the regression {formula}{slopes}")
    return clauses


def coding(problem: Problem) -> list[str]:
    """How the columns in formulas were coded."""
    return [_coded(x) for own in problem.design.codings.values() for x in own.values()]


def _coded(coding: Coding) -> str:
    if coding.levels:
        return (
            f"the factor {coding.column} has centred contrasts against the level {coding.levels[0]}"
        )
    return (
        f"the covariate {coding.column} is centred at {coding.centre:.4g} (SD {coding.scale:.3g})"
    )


TOPICS = (learning, safeguards, starting, responding, varying, coding)
# The others quote figures of one table, and so do not hold for many simulated ones.
FOR_ANY_TABLE = (learning, safeguards, responding, varying)

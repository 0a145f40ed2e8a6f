"""The terms that may be added to Rescorla-Wagner in a bandit, and the model that some of them make.

A softmax sees only differences between values, times an inverse temperature, so choices say nothing
of the values' scale and offset. Every model here fixes both, by starting from ``alpha*(r - Q)``.
Separate weights for 1, r and Q would then only move the starting value, which is the term ``q0``.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.discovery.library import columns
from qqw_bayes.errors import QqwError
from qqw_bayes.models.expression import Expression, parse
from qqw_bayes.models.model import Model
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.rule_columns import column_values
from qqw_bayes.models.rules import RULES, Rule
from qqw_bayes.models.tasks import TASKS

_MOST_TERMS = 30
_VALUES_TRIED = 11


@dataclass(frozen=True)
class Term:
    """One way in which a learner may depart from Rescorla-Wagner.

    Attributes
    ----------
    name : str
    part : {"chosen", "unchosen", "choice"}
        Whether it changes the chosen value, the other values, or choice without any learning.
    meaning : str
    findings : tuple of str
        What it says of people; for a weight of either sign, when positive and when negative.
    example : dict
        Parameters for a moderate effect, with the term's weight first.
    needs : frozenset of str
        Terms without which it has no meaning.
    expression, bound
        What it adds to the prediction error, and the largest weight that it can have.
    """

    name: str
    part: str
    meaning: str
    findings: tuple[str, ...]
    example: Mapping[str, float] = field(default_factory=dict)
    needs: frozenset[str] = frozenset()
    expression: Expression | None = None
    bound: float = 0.0

    @property
    def weight(self) -> str | None:
        return next(iter(self.example), None)


# These are options and parameters of the bandit's program.
_OF_THE_TASK = (
    Term("q0", "chosen", "a starting value off the middle", ("Values start near {start}",)),
    Term(
        "forgetting",
        "unchosen",
        "decay of the unchosen values",
        ("The unchosen value decays towards {start}",),
        {"forgetting_rate": 0.1},
    ),
    Term(
        "fictive",
        "unchosen",
        "fictive updates",
        (
            "The unchosen option learns as if it had paid the opposite, which looks much like "
            "forgetting its value at the learning rate",
        ),
    ),
    Term(
        "fictive_weight",
        "unchosen",
        "fictive updates of partial strength",
        ("That fictive update has {weight} of the strength of a real one",),
        {"fictive_weight": 0.5},
        frozenset({"fictive"}),
    ),
    Term(
        "confirmation",
        "unchosen",
        "confirmation bias",
        ("For the unchosen option, good and bad news swap their rates",),
        needs=frozenset({"asymmetry"}),
    ),
    Term(
        "sensitivity",
        "chosen",
        "a separate weight for losses",
        ("A loss weighs {weight} times as much as a gain",),
        {"loss_weight": 2},
    ),
    Term(
        "bonus",
        "choice",
        "a bonus for untried options",
        ("Options that were seldom tried attract", "Options that were seldom tried repel"),
        {"bonus": 1},
    ),
    Term(
        "kernel",
        "choice",
        "a trace of past choices",
        tuple(f"Recent choices are {x}, whatever they paid" for x in ("repeated", "avoided")),
        {"kernel_weight": 1, "kernel_rate": 0.25},
    ),
    Term(
        "bias",
        "choice",
        "a preference for one option",
        ("The first option is preferred", "The first option is avoided"),
        {"bias": 0.3},
    ),
    Term(
        "lapse",
        "choice",
        "guesses",
        ("A share of {weight} of choices are guesses",),
        {"lapse": 0.1},
    ),
)
_FREED = {"q0", "fictive_weight"}
_ON_REQUEST = {"bonus", "sensitivity"}
# Without these, perseveration passes for asymmetric learning, and guessing for a curved rule.
_ALWAYS = ("kernel", "bias", "lapse")


def can_search(task: str) -> bool:
    """Whether a task's program has the terms that a search needs."""
    return set(_ALWAYS) <= TASKS[task].OPTIONS.keys()


def _in_update(name: str, text: str, meaning: str, *findings: str) -> Term:
    return Term(name, "chosen", meaning, findings, expression=parse(text))


def _zero_at_ends(product: str, low: float, high: float) -> str:
    """A product of Q and r, less the straight line that makes it 0 where both are at an end."""
    line = ((-(low + high), f"*{product[0]}"), (low * high, ""))
    text = product + "".join(f" {x:+.3g}{of}" for x, of in line if x)
    return text.replace("-1*", "-").replace("+1*", "+")


def _built_in(problem: Problem) -> dict[str, Term]:
    low, high = problem.model.outcome_range
    # At a weight of -1, the rate has halved after a fifth of the longest block.
    halfway = float(f"{max(problem.rows['time'].max() / 5, 1):.1g}")
    in_update = [
        _in_update(
            "asymmetry",
            "abs(r - Q)",
            "separate rates for good and bad news",
            "Good news teaches more than bad news",
            "Bad news teaches more than good news",
        ),
        _in_update(
            "curvature",
            _zero_at_ends("Q^2", low, high),
            "a curve in the value, as in qqw",
            "The update bends with the value, the opposite way to qqw",
            "The update bends with the value, as in qqw",
        ),
        _in_update(
            "product",
            _zero_at_ends("Q*r", low, high),
            "the product of value and outcome",
            "Outcomes count for more when the value is high",
            "Outcomes count for less when the value is high",
        ),
        _in_update(
            "utility",
            _zero_at_ends("r^2", low, high),
            "a curve in the outcome",
            "Middling outcomes are undervalued",
            "Middling outcomes are overvalued",
        ),
        _in_update(
            "surprise",
            "abs(r - Q)*(r - Q)",
            "a rate that depends on surprise",
            "The learning rate is higher after large surprises",
            "The learning rate is lower after large surprises",
        ),
        _in_update(
            "trend",
            f"t/(t + {halfway:g})*(r - Q)",
            "a rate that changes over trials",
            "The learning rate rises over trials",
            "The learning rate falls over trials",
        ),
    ]
    terms = {term.name: term for term in (*in_update, *_OF_THE_TASK)}
    start = problem.model.parameters["q0"].value or 0.0
    return terms | {"q0": replace(terms["q0"], example={"q0": (start + high) / 2})}


class Library:
    """The terms that some choices could show, by name.

    Parameters
    ----------
    problem : Problem
        Rescorla-Wagner on those choices.
    chosen, further : lists of str
        Names of built-in terms, or expressions. Without `chosen`, the usual terms.
    """

    def __init__(
        self, problem: Problem, chosen: Iterable[str] | None, further: Iterable[str]
    ) -> None:
        self._problem, known = problem, _built_in(problem)
        further = [further] if isinstance(further, str) else list(further)
        chosen = () if chosen == "rw" else chosen
        if isinstance(chosen, str):
            raise QqwError(
                f'For choices, library is "rw" or a list of terms, not {chosen!r}. '
                f"Write each in Q, r, t and columns, or name it: {', '.join(known)}."
            )
        asked = [*(chosen or ()), *further]
        usual = [name for name in known if name not in _ON_REQUEST] if chosen is None else []
        named = {*usual, *_ALWAYS, *(x for x in asked if isinstance(x, str) and x in known)}
        named |= {need for name in named for need in known[name].needs}
        own = [parse(x) for x in asked if not (isinstance(x, str) and x in known)]
        listed = [term for term in known.values() if term.name in named]
        listed += [_own_term(f"c{k + 1}", x, known) for k, x in enumerate(own)]
        if len(listed) > _MOST_TERMS:
            raise QqwError(f"The library has {len(listed)} terms; the limit is {_MOST_TERMS}.")
        self._points = _points(problem, own)
        self.terms: dict[str, Term] = {}
        self.notes: list[str] = []
        for term in listed:
            if not (why := self._why_not(term)):
                self.terms[term.name] = self._bounded(term)
            elif term.name in asked or term.name not in known:
                self.notes.append(f"The term {written(term)} {why}, and was left out.")

    def _why_not(self, term: Term) -> str | None:
        rows, count = self._problem.rows, self._problem.constants["n_options"]
        if term.expression:
            return self._why_redundant(term.expression)
        hidden = rows.get("outcome_unchosen_missing", np.array([True]))
        low, high = self._problem.model.outcome_range
        paired = (rows["n_offered"] == 2).all() and hidden.any()
        applies = {
            "forgetting": hidden.any() or count > 2,
            "fictive": paired,
            "fictive_weight": paired,
            "confirmation": not hidden.all(),
            "sensitivity": low < 0 < high,
        }
        return None if applies.get(term.name, True) else "has nothing to act on in these trials"

    def _why_redundant(self, expression: Expression) -> str | None:
        """Whether the term is a sum of what choices cannot identify, and of earlier terms."""
        values = columns([expression], self._points)[:, 0]
        if not (np.abs(values) < 1e100).all():
            low, high = self._problem.model.outcome_range
            raise QqwError(
                f"The term {str(expression)!r} is not finite on every trial for every Q from "
                f"{low:g} to {high:g}. Remove it, or shift it, as in log(Q + 1.01)."
            )
        straight = [parse(text) for text in ("1", "r", "Q")]
        earlier = [term.expression for term in self.terms.values() if term.expression]
        for others, why in (
            (straight, "only shifts or stretches values, which the term q0 covers"),
            (straight + earlier, "is a sum of other terms in these trials"),
        ):
            design = columns(others, self._points)
            left = values - design @ np.linalg.lstsq(design, values)[0]
            if np.abs(left).max() <= 1e-8 * max(np.abs(values).max(), 1e-4):
                return why
        return None

    def _bounded(self, term: Term) -> Term:
        """A weight stops where its term could be as large as the largest prediction error."""
        if not term.expression:
            return term
        reach = np.abs(columns([term.expression], self._points)).max()
        bound = float(f"{np.ptp(self._points['Q']) / reach:.2g}")
        # These give the curve of qqw, a rate that falls to a third, and one rate twice the other.
        share = {"curvature": -1 / 4, "trend": -2 / 3}.get(term.name, 1 / 3)
        return replace(term, bound=bound, example={term.name: share * bound})

    def ordered(self, names: Collection[str]) -> list[Term]:
        return [term for name, term in self.terms.items() if name in names]

    def equation(self, names: Collection[str]) -> str:
        """The change in the chosen value."""
        parts = [(x.name, x.expression) for x in self.ordered(names) if x.expression]
        added = "".join(f" + {name}*{f'({x})' if x.summands != [x] else x}" for name, x in parts)
        return f"alpha*(r - Q{added})"

    def model(self, names: Collection[str], rule: Rule | None = None) -> Model:
        """The model with these terms, or with another rule for the same update."""
        terms = self.ordered(names)
        bounds = {x.name: (-x.bound, x.bound) for x in terms if x.expression}
        if not rule:
            rule = (
                Rule.from_equation(self.equation(names), bounds=bounds) if bounds else RULES["rw"]
            )
        options = [x.name for x in terms if not x.expression and x.name not in _FREED]
        model = Model(rule, "bandit", options=options, free=sorted(_FREED.intersection(names)))
        # A weight is no column, even if the table has one of its name.
        return model.settled_at(self._problem.model.outcome_range)


def written(term: Term) -> str:
    return str(term.expression or term.name)


def _own_term(name: str, expression: Expression, known: Iterable[str]) -> Term:
    if expression.parameters:
        raise QqwError(
            f"The term {str(expression)!r} holds {expression.parameters[0]!r}. A term is written "
            "in Q, r, t, numbers and columns between backticks, as in `stake`*(r - Q), and the "
            f"search finds its weight. These terms have names: {', '.join(known)}."
        )
    text = str(expression).replace("{", "{{").replace("}", "}}")
    findings = (f"The update {x} with {text}" for x in ("rises", "falls"))
    return _in_update(name, str(expression), f"the term {expression}", *findings)


def _points(problem: Problem, own: Iterable[Expression]) -> dict[str, NDArray]:
    """Each combination of outcome, trial and columns that occurs, with values over their range."""
    rows, trials = problem.rows, problem.trials
    found = {"r": rows["outcome"] / trials.outcome_scale, "t": rows["time"]}
    for term in own:
        reader = replace(RULES["rw"], name=str(term), columns={f"`{x}`": x for x in term.columns})
        found |= column_values(reader, trials, rows["row"])
    taught = np.column_stack(list(found.values()))[~rows["outcome_missing"]]
    seen = np.unique(taught, axis=0)
    values = np.linspace(*problem.model.outcome_range, _VALUES_TRIED)
    points = dict(zip(found, seen.repeat(_VALUES_TRIED, axis=0).T, strict=True))
    return points | {"Q": np.tile(values, len(seen))}

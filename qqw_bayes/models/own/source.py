"""A user's program as it was written, and which of its data have a value for each trial."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar

from qqw_bayes.engines import embedded
from qqw_bayes.errors import QqwError
from qqw_bayes.language import flow
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import TRIAL_COUNT, is_per_trial
from qqw_bayes.language.modernise import modernise
from qqw_bayes.language.parse import parse_program
from qqw_bayes.language.trial_loop import without_blocks
from qqw_bayes.models.stan_rule import stan_text
from qqw_bayes.models.tasks import TASKS

_MOST_INCLUDES = 20
_INCLUDE = re.compile(r"""^[ \t]*#include\s+["<']?([^\s">']+).*""", re.MULTILINE)
_BLOCK = re.compile(r"\b(data|parameters|model)\s*\{")
_LIKE_A_COUNT = re.compile(r"[nt](_.*)?|nt|.*(trial|obs).*", re.IGNORECASE)
_LIKE_SUBJECTS = re.compile(r"[nsj]|ns|.*(sub|agent).*", re.IGNORECASE)
# Our own tables and rewrites use these.
_RESERVED = re.compile(r"(qqw|record)_.*")
_RESERVED_DATA = ("row", "subject", "sequence", "n_obs", TRIAL_COUNT)
_OUR_FUNCTIONS = ("constrain", "log_prior_of", "subject_lp", "tabulated", "tabulated_lpdf")


def read_source(name: object) -> Source | None:
    """The program in a ``.stan`` file, or None if this is not one, or has only a rule."""
    if isinstance(name, Source):
        return name
    path = Path(str(name).strip())
    if not isinstance(name, str | Path) or path.suffix.lower() != ".stan":
        return None
    text = stan_text(path := path.expanduser())
    if not _BLOCK.search(modernise(text)):
        return None
    for _ in range(_MOST_INCLUDES):
        text = _INCLUDE.sub(lambda found: _included(path, found[1]), text, count=1)
    return _checked(Source(path.name, text))


@lru_cache(maxsize=64)
def _checked(source: Source) -> Source:
    """An equal source that may have done its work already."""
    source.check()
    return source


def _included(path: Path, name: str) -> str:
    """Another file's code on one line, so that the lines below keep their numbers."""
    file = path.parent / name.lstrip("/")
    if "licen" in file.name.lower() and not file.exists():
        return ""
    if file.suffix not in (".stan", ".stanfunctions"):
        raise QqwError(f"{path} includes {name}, which is not a .stan or .stanfunctions file.")
    return " ".join(modernise(stan_text(file)).split())


@dataclass(frozen=True)
class Source:
    """A program's text with any included files, under the name that messages give it."""

    name: str
    text: str
    is_ours: ClassVar[bool] = False

    def place(self, line: int) -> str:
        lines = self.text.split("\n")
        if not 0 < line <= len(lines):
            return self.name
        return f"{self.name}, line {line} ({' '.join(lines[line - 1].split())[:120]})"

    def check(self) -> None:
        """Refuse what Stan refuses, in Stan's words."""
        code = modernise(self.text)
        try:
            parse_program(code, self.name)
        except QqwError as error:
            if "cannot read" in str(error) or "too soon" in str(error):
                embedded.check(code, self.name)
            raise
        embedded.check(code, self.name)

    @cached_property
    def _written(self) -> t.Program:
        program = replace(parse_program(modernise(self.text), self.name), heading=())
        for node in t.statements(program):
            if isinstance(node, t.Declare | t.For | t.Function) and _RESERVED.fullmatch(node.name):
                raise QqwError(
                    f"{self.place(node.line)}: we use names like {node.name}. Rename it."
                )
        ours = {x.name for x in program.functions} & set(_OUR_FUNCTIONS)

        # stanli runs on past a bare `return`, so such a function gets a value to return.
        bare, zero = t.Leave("return"), t.Leave("return", t.Number("0"))
        early = {x.name for x in program.functions if x.name.endswith("_lp") and bare in t.walk(x)}

        def change(node: Any) -> Any:
            match node:
                case t.Function(name=name) if name in early:
                    body = t.transform(node.body, lambda x: zero if x == bare else x)
                    return replace(node, returns=t.Type("real"), body=(*body, zero))
                case t.Perform(call) if call.function in early:
                    return t.Increment(call, line=node.line)
                case t.Function(name=name) if name in ours:
                    return replace(node, name=f"qqw_{name}")
                case t.Call(name) if name in ours:
                    return replace(node, function=f"qqw_{name}")
            return replace(node, above=()) if vars(node).get("above") else node

        return t.transform(program, change)

    @cached_property
    def trial_count(self) -> t.Expression:
        """The size that the arrays of trials share."""
        program = self._written
        scored = {t.root_of(x) for x in flow.variates(program)}
        uses, merit = Counter[t.Expression](), dict[t.Expression, tuple[Any, ...]]()
        for datum in program.data:
            for axis, size in enumerate(datum.type.shape):
                if isinstance(size, t.Name) or (isinstance(size, t.Number) and size.value >= 10):
                    uses[size] += 1 + (datum.name in scored)
                    named = bool(_LIKE_A_COUNT.fullmatch(vars(size).get("name", "")))
                    merit[size] = uses[size] + 1.5 * named, "trial" in str(size).lower(), axis
        if not merit:
            raise QqwError(
                f"{self.name} has no data with a value for each trial. Declare the table's columns "
                "as arrays, as in: int n_trials; array[n_trials] int choice;"
            )
        return max(merit, key=merit.__getitem__)

    @cached_property
    def blocks(self) -> t.Expression | None:
        """The number of blocks, if all the trials' data are by block and then by trial."""
        shapes = [x.type.shape for x in self._written.data]
        firsts = {shape[:2] for shape in shapes if self.trial_count in shape}
        (first, *rest), *others = firsts
        by_block = not others and rest == [self.trial_count] and isinstance(rest[0], t.Name)
        return first if by_block else None

    @property
    def counts_subjects(self) -> bool:
        """Whether those blocks are subjects, of whom it then gets one at a time."""
        return isinstance(self.blocks, t.Name) and bool(_LIKE_SUBJECTS.fullmatch(self.blocks.name))

    @cached_property
    def program(self) -> t.Program:
        """With ``n_trials`` for the number of trials, as the first size of their arrays."""
        program, count, ours = self._written, self.trial_count, t.Name(TRIAL_COUNT)
        counted = vars(count).get("name")
        for datum in program.data:
            if datum.name in _RESERVED_DATA and (datum.name != counted or self.blocks):
                if datum.name != TRIAL_COUNT:
                    raise QqwError(f"{self.place(datum.line)}: we use that name. Rename it.")
                program = _renamed(program, TRIAL_COUNT, "qqw_trials")
                counted = "qqw_trials" if counted == TRIAL_COUNT else counted
        if self.blocks:
            each = [self.blocks in x.type.shape for x in program.parameters]
            if self.counts_subjects and any(each) and not all(each):
                raise QqwError(
                    f"{self.name} is for a group. Keep the part for one subject, with a prior for "
                    "each of its parameters: we add the group."
                )
            return without_blocks(program, self.blocks, str(counted))

        def literal(node: Any) -> Any:
            if isinstance(node, t.Type):
                return t.transform(node, lambda x: ours if x == count else x)
            return replace(node, last=ours) if vars(node).get("last") == count else node

        outside = replace(
            program, functions=(), data=tuple(x for x in program.data if x.name != counted)
        )
        if counted:
            outside = _renamed(outside, counted, TRIAL_COUNT)
        else:
            outside = t.transform(outside, literal)
        # A column with an element to spare needs none. Reading that one is an error like any other.
        padded = t.Binary("+", ours, t.Number("1"))
        data = t.transform(outside.data, lambda x: ours if x == padded else x)
        data = (t.Declare(t.Type("int"), TRIAL_COUNT), *data)
        return _trials_first(replace(outside, functions=program.functions, data=data))

    @cached_property
    def columns(self) -> dict[str, t.Declare]:
        return {x.name: x for x in self.program.data if is_per_trial(x)}

    @cached_property
    def task(self) -> str | None:
        """The built-in task whose data the program takes, as one from `Model.stan_code` does."""
        names = self.columns.keys()
        fitting = (k for k, task in TASKS.items() if {"fresh", "outcome", task.RESPONSE} <= names)
        return next(fitting, None)


def _renamed(program: t.Program, old: str, new: str) -> t.Program:
    def change(node: Any) -> Any:
        named = isinstance(node, t.Name | t.Declare) and node.name == old
        return replace(node, name=new) if named else node

    return t.transform(program, change)


def _trials_first(program: t.Program) -> t.Program:
    """Data by option and then by trial are built from columns that are the other way round."""
    data, copies = [], list[t.Statement]()
    count, one = t.Name(TRIAL_COUNT), t.Number("1")
    for datum in program.data:
        shape = datum.type.shape
        if len(shape) == 2 and shape[1] == count != shape[0]:
            name, own = f"qqw_across_{datum.name}", (t.Name("qqw_row"), t.Name("qqw_column"))
            kind = t.Type("int" if datum.type.base == "int" else "real", shape[::-1])
            copy = t.Assign(t.Index(t.Name(datum.name), own[::-1]), "=", t.Index(t.Name(name), own))
            across = t.For(own[1].name, one, shape[0], (copy,))
            copies += [datum, t.For(own[0].name, one, count, (across,))]
            datum = t.Declare(kind, name, line=datum.line)
        data.append(datum)
    return replace(program, data=tuple(data), transformed_data=(*copies, *program.transformed_data))

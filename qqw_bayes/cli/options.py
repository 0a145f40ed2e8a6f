"""The options that commands share. Each group is a function from options to keyword arguments."""

import inspect
import json
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from qqw_bayes.errors import QqwError

Keywords = dict[str, Any]


def _option(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=False)


MODEL_HELP = "A rule with options (rw+kernel), a named model, an equation or a .stan file."
Files = Annotated[
    list[str],
    Argument(metavar="FILE", help="A table of trials, or a folder or pattern of them."),
]
ModelName = Annotated[str, _option("MODEL", MODEL_HELP, "--model")]
Task = Annotated[
    str | None, _option("NAME", "report, bandit, two_step, or a classic task.", "--task")
]
Folder = Annotated[Path | None, _option("DIR", "The folder for the results.", "--out")]
Force = Annotated[bool, Option("--force", help="Replace our own earlier results, if unchanged.")]
Report = Annotated[bool, Option(help="Write report.html too.")]
Seed = Annotated[int | None, _option("N", "Makes the run repeatable. By default one is drawn.")]
Cores = Annotated[int | None, _option("N", "Cores to use. By default, all.")]
Pooling = Annotated[str | None, _option("NAME", "hierarchical (the default for MCMC) or none.")]
Starts = Annotated[int | None, _option("N", "Starts of each optimisation.")]
Texts = list[str] | None
Population = Annotated[Texts, _option("NAME=X", "A median, spread or effect: beta:age=0.02.")]
Covariates = Annotated[
    Texts, _option("NAME=VALUES", 'For subjects: group=a,b or age="uniform(8,25)".')
]


def reader_options(
    task: Task = None,
    column: Annotated[Texts, _option("NAME=YOURS", "Your column for a standard name.")] = None,
    missing: Annotated[Texts, _option("CODE", "A code for a missed trial.")] = None,
    where: Annotated[Texts, _option("TEST", "Keep only such rows: phase=test.")] = None,
    options: Annotated[
        str | None, _option("A,B", "The labels of choices 1, 2, ..., or their number.")
    ] = None,
    positions: Annotated[
        str | None, _option("A,B", "The choices that pick option1, option2, ...")
    ] = None,
    blocks: Annotated[
        str | None, _option("KIND", "fresh: values restart in each block. breaks: they carry on.")
    ] = None,
    better: Annotated[str | None, _option("KIND", "The good outcomes: higher or lower.")] = None,
    as_is: Annotated[Texts, _option("COLUMN", "Take this column as it is, unquestioned.")] = None,
    signed_outcomes: Annotated[
        bool, Option("--signed-outcomes", help="Keep two-valued outcomes such as -1 and 1.")
    ] = False,
    outcome_scale: Annotated[float | None, _option("X", "Rules see outcomes over this.")] = None,
    report_scale: Annotated[float | None, _option("X", "The report that means certainty.")] = None,
    sheet: Annotated[str | None, _option("NAME", "A sheet, or a MATLAB or R variable.")] = None,
    header: Annotated[str | None, _option("A,B", "Names for columns that have none.")] = None,
    encoding: Annotated[str | None, _option("NAME", "A text file's encoding.")] = None,
    separator: Annotated[str | None, _option("CHAR", "A text file's separator.")] = None,
) -> Keywords:
    return given(locals(), columns=assignments("--column", column, "choice=key", str), column=None)


def model_options(
    prior: Annotated[Texts, _option("NAME=PRIOR", 'A prior: alpha="beta(2,2)".')] = None,
    bound: Annotated[Texts, _option("NAME=LO,HI", "Bounds: beta=0,20. Blank is open.")] = None,
    fix: Annotated[Texts, _option("NAME=X", "Hold a parameter at a value: q0=0.5.")] = None,
    free: Annotated[
        Texts, _option("NAME", "Estimate a parameter that is fixed by default.")
    ] = None,
    by: Annotated[Texts, _option("NAME=COLUMN", "A value for each level: w=stake.")] = None,
    formula: Annotated[Texts, _option("NAME=FORMULA", 'Group effects: beta_mb="~ age".')] = None,
    correlated: Annotated[
        bool | None,
        Option(
            "--correlated/--uncorrelated",
            help="Whether a hierarchical fit estimates correlations. By default it does.",
            show_default=False,
        ),
    ] = None,
    retest: Annotated[str | None, _option("COLUMN", "The session: estimate reliability.")] = None,
    preset: Annotated[str | None, _option("NAME", "published: the article's settings.")] = None,
    transition: Annotated[float | None, _option("P", "Two-step: P(usual transition).")] = None,
    burn_in: Annotated[int | None, _option("N", "Two-step: first trials to leave out.")] = None,
) -> Keywords:
    settings = given(
        {"free": free, "retest": retest, "preset": preset},
        priors=assignments("--prior", prior, 'alpha="beta(2,2)"', str),
        bounds=assignments("--bound", bound, "beta=0,20", _bounds),
        fixed=assignments("--fix", fix, "q0=0.5", float),
        by=assignments("--by", by, "w=stake", str),
        formulas=assignments("--formula", formula, 'beta_mb="~ age"', str),
        transition=transition,
        burn_in=burn_in,
    )
    # Here False is a choice, and not a flag that was left out.
    return settings if correlated is None else settings | {"correlated": correlated}


ProgramData = Annotated[Texts, _option("NAME=X", "Data of your own program: n_arms=4.", "--data")]


def program_options(
    data: ProgramData = None,
    response: Annotated[Texts, _option("COLUMN", "What your program scores, if it asks.")] = None,
    outcome: Annotated[Texts, _option("COLUMN", "What depends on its choices, if it asks.")] = None,
) -> Keywords:
    values = assignments("--data", data, "n_arms=4", _numbers)
    outcomes = outcome and list(filter(None, outcome))
    return given({"data": values, "responses": response, "outcomes": outcomes})


def _numbers(text: str) -> Any:
    """One number, or several between commas or in square brackets."""
    if text.startswith("["):
        return json.loads(text)
    return list(map(float, text.split(","))) if "," in text else float(text)


def fit_options(
    method: Annotated[str, Option(metavar="NAME", help="mcmc, map or mle.")] = "mcmc",
    pooling: Pooling = None,
    engine: Annotated[str | None, _option("NAME", "embedded (the default) or cmdstan.")] = None,
    seed: Seed = None,
    sampler: Annotated[str | None, _option("NAME", "blocked or nuts.")] = None,
    chains: Annotated[int | None, _option("N", "The number of chains.")] = None,
    draws: Annotated[int | None, _option("N", "Kept draws of each chain.")] = None,
    warmup: Annotated[int | None, _option("N", "Tuning draws of each chain.")] = None,
    budget: Annotated[
        float | None, _option("X", "Stop at X times the work of an easy fit.")
    ] = None,
    target_accept: Annotated[float | None, _option("P", "NUTS's acceptance rate.")] = None,
    starts: Starts = None,
    cores: Cores = None,
) -> Keywords:
    return given(locals())


def group(population: Texts, covariates: Texts) -> Keywords:
    """The arguments that describe simulated subjects."""
    return given(
        {"population": assignments("--population", population, "beta:age=0.02", float)},
        covariates=assignments("--covariate", covariates, "group=a,b", _covariate),
    )


def _covariate(text: str) -> str | list[str] | list[float]:
    """A distribution, or a list of levels."""
    if "(" in text:
        return text
    levels = [level.strip() for level in text.split(",")]
    try:
        return [float(level) for level in levels]
    except ValueError:
        return levels


def given(options: Keywords, **further: Any) -> Keywords:
    """Drop what the user left out, so that the defaults are the library's."""
    merged = options | further
    return {k: v for k, v in merged.items() if v is not None and v is not False and v != {}}


def assignments[Value](
    flag: str, texts: Texts, example: str, convert: Callable[[str], Value]
) -> dict[str, Value]:
    """Read the values of an option of the form NAME=VALUE."""
    values: dict[str, Value] = {}
    for text in texts or ():
        # A number or a prior holds no equals sign, but its name can: w[stake=5]=0.8.
        last = convert is float or flag == "--prior"
        name, sign, value = text.rpartition("=") if last else text.partition("=")
        name = name.strip()
        if name in values:
            raise QqwError(f"{flag} is given twice for {name}. Keep one.")
        try:
            if not (name and sign):
                raise ValueError
            values[name] = convert(value.strip())
        except ValueError:
            raise QqwError(f"Cannot read {flag} {text}. Write it like {flag} {example}.") from None
    return values


def _bounds(text: str) -> tuple[float | None, ...]:
    lower, upper = text.strip("()[]").split(",")
    return tuple(float(side) if side.strip() else None for side in (lower, upper))


def with_options(**groups: Callable[..., Keywords]) -> Callable[[Callable], Callable]:
    """Give a command these groups' options, and pass it each group's result under its name.

    That of ``program`` joins ``settings``.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @wraps(command)
        def run(**values: Any) -> None:
            for name, group in groups.items():
                values[name] = group(**{option: values.pop(option) for option in members[name]})
            if "program" in groups:
                values["settings"] |= values.pop("program")
            command(**values)

        own = [p for p in inspect.signature(command).parameters.values() if p.name not in groups]
        shared = [parameter for group in members.values() for parameter in group.values()]
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        return run

    return decorate

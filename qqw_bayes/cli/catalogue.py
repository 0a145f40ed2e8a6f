"""The commands that show the models: their parameters, and their Stan programs."""

import json
import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import qqw_bayes as qb
from qqw_bayes.cli import options
from qqw_bayes.cli.messages import say
from qqw_bayes.cli.options import Keywords, with_options
from qqw_bayes.data.ledger import protecting
from qqw_bayes.errors import QqwError


@with_options(settings=options.model_options, program=options.program_options)
def models(
    model: Annotated[str | None, Argument(help="Show this model's parameters alone.")] = None,
    task: options.Task = None,
    *,
    settings: Keywords,
) -> None:
    """List the rules, options, parameters, bounds and default priors."""
    from qqw_bayes.cli import listing

    if model:
        print(listing.one_model(qb.Model(model, task or "report", **settings)))
    elif settings:
        raise QqwError("Settings need a model to apply to, as in: qqw models rw --preset published")
    else:
        print(listing.everything(task))


@with_options(settings=options.model_options, reading=options.reader_options)
def stan_code(
    model: Annotated[str, Argument(help=options.MODEL_HELP)],
    pooling: options.Pooling = None,
    table: Annotated[
        str | None, Option(metavar="FILE", help="The trials that the program is for.")
    ] = None,
    data: Annotated[
        options.Texts,
        Option(
            metavar="FILE",
            help="Write --table and the priors as CmdStan's JSON. NAME=X gives a program its data.",
        ),
    ] = None,
    force: options.Force = False,
    *,
    settings: Keywords,
    reading: Keywords,
) -> None:
    """Print a model's Stan program, and write its data for CmdStan."""
    from qqw_bayes.cli.settings import Tables
    from qqw_bayes.data.write import atomic_path
    from qqw_bayes.models.posterior import posterior_program
    from qqw_bayes.models.problem import Problem

    pooling, files = pooling or "hierarchical", [x for x in data or () if not re.match(r"\w+=", x)]
    settings |= options.program_options([x for x in data or () if x not in files])
    path = Path(files[-1]) if files else None
    if table is None:
        if path or set(reading) - {"task"}:
            raise QqwError("--data and the reader's options need the trials. Add --table FILE.")
        print(qb.Model(model, reading.get("task", "report"), **settings).stan_code(pooling), end="")
        return
    tables = Tables(table, reading, [model])
    built = qb.Model(model, tables.task, **settings)
    problem = Problem(tables.of(built), built)
    code, values = posterior_program(problem, pooling)
    if path:
        with protecting(table), atomic_path(path, force=force, kind="JSON file") as draft:
            draft.write_text(json.dumps(values), "utf-8")
        names = ", ".join(problem.design.coefficients.names)
        whose = (
            f'the first subject, "{problem.subjects[0]}"'
            if pooling == "none"
            else "all subjects in order"
        )
        say(f"Wrote {path}, for {whose}. The coefficients are {names}.")
    print(code, end="")

"""The commands that show the models: their parameters, and their Stan programs."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import qqw_bayes as qb
from qqw_bayes.cli import options
from qqw_bayes.cli.messages import say
from qqw_bayes.cli.options import Keywords, with_options
from qqw_bayes.data.ledger import protecting
from qqw_bayes.errors import QqwError


@with_options(settings=options.model_options)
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
        Path | None, Option(metavar="FILE", help="Write --table and the priors as CmdStan's JSON.")
    ] = None,
    force: options.Force = False,
    *,
    settings: Keywords,
    reading: Keywords,
) -> None:
    """Print a model's Stan program, and write its data for CmdStan."""
    from qqw_bayes.data.write import atomic_path
    from qqw_bayes.models.posterior import posterior_program
    from qqw_bayes.models.problem import Problem

    pooling = pooling or "hierarchical"
    if table is None:
        if data or set(reading) - {"task"}:
            raise QqwError("--data and the reader's options need the trials. Add --table FILE.")
        print(qb.Model(model, reading.get("task", "report"), **settings).stan_code(pooling), end="")
        return
    trials = qb.read_trials(table, **reading)
    problem = Problem(trials, qb.Model(model, trials.task, **settings))
    code, values = posterior_program(problem, pooling)
    if data:
        with protecting(table), atomic_path(data, force=force, kind="JSON file") as draft:
            draft.write_text(json.dumps(values), "utf-8")
        names = ", ".join(problem.design.coefficients.names)
        whose = (
            f'the first subject, "{problem.subjects[0]}"'
            if pooling == "none"
            else "all subjects in order"
        )
        say(f"Wrote {data}, for {whose}. The coefficients are {names}.")
    print(code, end="")

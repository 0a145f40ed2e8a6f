"""The commands that make up their own data."""

import secrets
from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option

import qqw_bayes as qb
from qqw_bayes.cli import options
from qqw_bayes.cli.messages import say
from qqw_bayes.cli.options import Keywords, with_options
from qqw_bayes.data.ledger import protecting
from qqw_bayes.errors import QqwError

_DEMO_FOLDER = "qqw-demo"
_DEMO_MODELS = ("rw", "qqw", "rw+gain+bias")
_DEMO_SUBJECTS, _DEMO_TRIALS = 12, 80
# Quick learners who report with care. With the default population, which has many slow and noisy
# ones, so few subjects often cannot tell qqw from rw+gain+bias.
_DEMO_POPULATION = {"a": 0.5, "b": 0.7, "sigma": 0.06}
_DEMO_POPULATION |= {"a_spread": 0.3, "b_spread": 0.3, "sigma_spread": 0.2}


@with_options(settings=options.model_options, program=options.program_options)
def simulate(
    model: options.ModelName,
    out: Annotated[Path, Option(metavar="FILE", help="The CSV file to write.")],
    task: options.Task = None,
    subjects: Annotated[int | None, Option(metavar="N", help="The number of subjects.")] = None,
    trials: Annotated[int | None, Option(metavar="N", help="Trials for each subject.")] = None,
    environment: Annotated[
        str | None, Option(metavar="NAME", help="One listed by qqw models, or a table to copy.")
    ] = None,
    parameter: Annotated[
        options.Texts, Option(metavar="NAME=X", help="Everyone's value. The others are drawn.")
    ] = None,
    population: options.Population = None,
    covariate: options.Covariates = None,
    seed: options.Seed = None,
    force: options.Force = False,
    *,
    settings: Keywords,
) -> None:
    """Simulate subjects, and write a table that qqw fit reads."""
    from qqw_bayes.data.write import refuse_existing, write_table

    out = out.expanduser()
    with protecting(environment):
        refuse_existing([out], force=force, kind="table of trials")
    if out.suffix.lower() not in (".csv", ".txt"):
        raise QqwError(f"--out {out}: the table is written as CSV, so end its name in .csv.")
    seed = secrets.randbelow(2**31) if seed is None else seed
    table = qb.simulate(
        model,
        task,
        subjects=subjects,
        trials=trials,
        parameters=options.assignments("--parameter", parameter, "alpha=0.3", float),
        **options.group(population, covariate),
        environment=environment,
        seed=seed,
        **settings,
    )
    write_table(table, out, force=force, kind="table of trials")
    say(
        f"Wrote {out}: {len(table):,} trials of {table['subject'].nunique():,} subject(s), "
        f"seed {seed}."
    )


def demo(
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="By default qqw-demo, or qqw-demo-2 if that exists."),
    ] = None,
    force: options.Force = False,
    seed: Annotated[int, Option(metavar="N", help="Another seed gives another study.")] = 1,
    cores: options.Cores = None,
) -> None:
    """Simulate a small study, and compare three rules on it."""
    from qqw_bayes.cli import runs
    from qqw_bayes.cli.outputs import Outputs
    from qqw_bayes.cli.settings import Tables
    from qqw_bayes.data.write import refuse_existing, write_table

    folders = (Path(_DEMO_FOLDER + f"-{number}" * (number > 1)) for number in count(1))
    outputs = Outputs(out or next(f for f in folders if force or not f.exists()), force)
    path = outputs.path("trials.csv")
    refuse_existing([path], force=force, kind="table of trials")
    say(f"Simulating {_DEMO_SUBJECTS} careful people who learn by qqw and report probabilities.")
    table = qb.simulate(
        "qqw",
        "report",
        subjects=_DEMO_SUBJECTS,
        trials=_DEMO_TRIALS,
        population=_DEMO_POPULATION,
        seed=seed,
    )
    how = options.given({"method": "mcmc", "seed": seed, "cores": cores})
    unsaved = Tables(table, {"quiet": True}, _DEMO_MODELS)
    runs.check_comparison(unsaved, _DEMO_MODELS, {}, how, outputs)
    write_table(table, path, force=force, kind="table of trials")
    models = " ".join(f"--model {name}" for name in _DEMO_MODELS)
    say(f"Running: qqw compare {path} {models} --seed {seed} --out {outputs.folder}")
    tables = Tables(path, {}, _DEMO_MODELS)
    winner = runs.fit_and_compare(tables, _DEMO_MODELS, {}, how, outputs).winner
    say(f"The data came from qqw, and the comparison found {winner or 'no model'} clearly best.")

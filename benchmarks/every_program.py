"""Every rule with up to two options, on every kind of table, against CmdStan.

    python benchmarks/every_program.py [posteriors] [KIND_OF_TABLE ...]

The tests hold a selection of these to CmdStan, since C++ builds are slow.
"""

import os
import sys
from contextlib import suppress
from itertools import combinations, product
from pathlib import Path

import numpy as np

import qqw_bayes as qb
from qqw_bayes.engines import cmdstan
from qqw_bayes.models.rules import RULES
from qqw_bayes.models.tasks import TASKS

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import joined_programs
import stan_cases as cases

_MOST_OPTIONS = 2


def models(task):
    options = TASKS[task].OPTIONS
    sets = [x for size in range(_MOST_OPTIONS + 1) for x in combinations(options, size)]
    for learner, chosen in product([*RULES, *TASKS[task].WITHOUT_RULE], sets):
        try:
            yield qb.Model(learner, task, options=chosen).name
        except qb.QqwError:
            continue


def likelihood_gaps(kind):
    problems = []
    for name in models(cases.TABLES[kind][0]):
        with suppress(qb.QqwError):  # Such as +fictive among eight arms.
            problems.append(cases.problem_of(kind, name, {}))
    distinct = {problem.code: problem for problem in problems}.values()
    programs, ours = zip(*map(cases.likelihood_case, distinct), strict=True)
    return np.abs(joined_programs.log_likelihoods(programs) - ours).max(axis=1)


def posterior_gaps():
    made = [cases.subject_case(cases.problem_of(*x)) for x in cases.POSTERIORS]
    made += [cases.group_case(cases.problem_of(*x)) for x in cases.POSTERIORS + cases.GROUPS_ONLY]
    programs, ours = zip(*made, strict=True)
    return np.ptp(joined_programs.log_posteriors(programs) - ours, axis=1)


def main(chosen):
    # Both optimisers slow sharply on long programs.
    os.environ["MAKEFLAGS"], cmdstan._STANC_OPTIONS = "O=0", {}
    passed = True
    for kind in chosen or ["posteriors", *cases.TABLES]:
        gaps = posterior_gaps() if kind == "posteriors" else likelihood_gaps(kind)
        print(f"{kind:12} {len(gaps):4} programs differ by at most {gaps.max():.0e}", flush=True)
        passed &= bool(gaps.max() < 1e-9)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

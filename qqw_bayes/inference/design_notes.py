"""Say how a fit read the columns of its design, since the formula alone does not show it."""

from qqw_bayes.inference.diagnostics import listed
from qqw_bayes.models.coding import Coding
from qqw_bayes.models.problem import Problem


def design_notes(problem: Problem) -> list[str]:
    notes = [
        f"In the formula for {name}, {'; '.join(map(_reading, codings.values()))}."
        for name, codings in problem.design.codings.items()
    ]
    parts = problem.design.expansions.values()
    within = {k: c for part in parts for k, c in part.codings.items() if c.within}
    used = problem.trials.table.iloc[problem.rows["row"]]
    for column, coding in within.items():
        counts = used[column].groupby(problem.rows["subject"]).nunique().to_numpy()
        lacking = problem.subjects[counts < max(2, len(coding.levels))]
        varying = problem.subjects[counts > 1]
        if len(varying) < len(counts) / 2:
            notes.append(
                f'Column "{column}" is read as varying within subjects, but does so only for '
                f"subject(s) {listed(varying)}. If it describes subjects, correct those rows."
            )
        elif len(lacking):
            what = "did not meet every level" if coding.levels else "met only one value"
            notes.append(
                f'Subject(s) {listed(lacking)} {what} of "{column}". Their other trials count, '
                "but they say nothing about what they missed."
            )
    return notes


def _reading(coding: Coding) -> str:
    side = f"{coding.column} varies {'within' if coding.within else 'between'} subjects"
    if coding.levels:
        return f"{side}, with {coding.levels[0]} as its reference"
    return f"{side}, centred at {coding.centre:.4g} (SD {coding.scale:.3g})"

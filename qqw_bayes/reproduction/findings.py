"""What each part is made of: figures side by side, leads of qqw, and verdicts on claims."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from qqw_bayes.comparison.gaps import TIE, Gap, large_lead
from qqw_bayes.reproduction.article import PRINTED
from qqw_bayes.reproduction.methods import ARTICLE, TITLES
from qqw_bayes.reproduction.workspace import Tables, Workspace

YES, NO, UNCLEAR = "yes", "no", "unclear"
# Of the article's two-sided tests.
LEVEL = 0.05
# Values by dataset, method and figure.
Figures = dict[tuple[str, str], dict[str, float]]


class Verdict(NamedTuple):
    """Whether one method bears out a claim on one dataset."""

    claim: str
    dataset: str
    method: str
    answer: str
    evidence: str


@dataclass(frozen=True)
class Part:
    """One analysis of the article.

    Attributes
    ----------
    method : str
        What is done, in words that say nothing of how it comes out.
    captions : dict
        By the name of each table that `measure` returns.
    judge
        Turns those tables into verdicts, and into remarks, which are sentences.
    """

    title: str
    method: str
    datasets: Sequence[str]
    captions: Mapping[str, str]
    measure: Callable[[Workspace], Tables]
    judge: Callable[[Tables], Iterable[Verdict | str]]


def side_by_side(ours: Figures, printed: Mapping[tuple[str, str], float] = PRINTED) -> pd.DataFrame:
    """A row for each figure of each dataset, and a column for the article and each method."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for (dataset, method), figures in ours.items():
        for figure, value in figures.items():
            start = {ARTICLE: printed.get((dataset, figure), float("nan"))}
            rows.setdefault((dataset, figure), start)[method] = float(value)
    table = pd.DataFrame([{"dataset": d, "figure": f} | row for (d, f), row in rows.items()])
    return table[["dataset", "figure", *(name for name in TITLES if name in table)]]


def by_dataset(figures: pd.DataFrame) -> Iterable[tuple[str, pd.DataFrame]]:
    """Each dataset's rows of `side_by_side`, indexed by figure."""
    for dataset, rows in figures.groupby("dataset", sort=False):
        yield str(dataset), rows.set_index("figure")


def lead_of_qqw(leads: pd.Series) -> dict[str, float]:
    """The sum of subjects' leads over a rival, with its error and half its 95% interval."""
    gap = Gap(leads)
    return {
        "qqw_lead": gap.total,
        "se": gap.se,
        "margin": gap.margin,
        "favour_qqw": int((leads > TIE).sum()),
        "subjects": len(leads),
    }


def yes_if(condition: Any, unclear_if: Any = False) -> str:
    return YES if condition else UNCLEAR if unclear_if else NO


def clear_leads(rivals: pd.DataFrame, criterion: str) -> tuple[pd.Series, pd.Series]:
    """In which rows of `lead_of_qqw` it is clearly ahead, and in which clearly behind."""
    lead = rivals["qqw_lead"]
    clear = (lead.abs() > rivals["margin"]) & (lead.abs() >= large_lead(criterion))
    return clear & (lead > 0), clear & (lead < 0)


def leads_all(rivals: pd.DataFrame, criterion: str, *, by_sign: bool = False) -> tuple[str, str]:
    """Whether qqw leads every one of these rows of `lead_of_qqw`, and the evidence.

    The article compares sums without errors, and `by_sign` does the same.
    """
    lead = rivals["qqw_lead"]
    ahead, behind = (lead > 0, lead < 0) if by_sign else clear_leads(rivals, criterion)
    deciding = rivals[behind] if behind.any() else rivals if ahead.all() else rivals[~ahead]
    row = deciding.sort_values("qqw_lead").iloc[0]
    evidence = (
        f"qqw {'leads' if row['qqw_lead'] > 0 else 'trails'} {row['model']} by "
        f"{abs(row['qqw_lead']):,.0f} (SE {row['se']:,.0f}) in {criterion}"
    )
    return yes_if(ahead.all(), unclear_if=not behind.any()), evidence


def within(ours: Any, printed: Any, tolerance: Any) -> bool:
    """Whether each of our figures is this close to the printed one."""
    return bool(pd.Series(abs(ours - printed) <= tolerance).all())


def share_error(percent: float, subjects: float) -> float:
    """The standard error of a percentage of subjects."""
    return (percent * (100 - percent) / subjects) ** 0.5

"""The page for a reproduction of the published study."""

from importlib.metadata import version

import pandas as pd

from qqw_bayes import __version__
from qqw_bayes.comparison.gaps import LARGE, large_lead
from qqw_bayes.data.datasets import citation
from qqw_bayes.inference.display import Block, table, texts
from qqw_bayes.pages.blocks import Page, figure
from qqw_bayes.plots.reproduction import FIGURES, reproduced
from qqw_bayes.reproduction.methods import TITLES
from qqw_bayes.reproduction.parts import NOT_REBUILT, PARTS
from qqw_bayes.reproduction.result import Reproduction

# Longer tables are left to the CSV files.
_MOST_ROWS = 100
_UNFOLDED = ("figures", "equations", "leads")
_HOW_TO_READ = (
    "The published method follows the authors' code as closely as this package can. The fair "
    "method gives rival rules equal freedom and one formula, and counts a lead only if it is "
    f"beyond its error and at least {LARGE:g} (in BIC, {large_lead('bic'):g}). For reports it is "
    "run under two noise models: independent, as published, and "
    "this package's default, which is autocorrelated and censored at the ends of the slider. "
    "A claim that does not hold here is not thereby shown false for every person or task."
)
_CRITERIA = (
    "A printed figure is matched if ours is within one unit of its last digit or, where it rests "
    "on an optimiser, within two standard errors of a mean or share over subjects, or 0.05% of a "
    "value in Table 1. By the published method, a rule leads if its sum is the better. By the fair "
    "method, the lead must exceed its 95% t interval over subjects, and is unclear within it."
)


def reproduction_page(result: Reproduction) -> Page:
    conclusion = [Block("lead", result.conclusion)]
    if failed := result.cautions:
        count = f"{len(failed)} of {len(result.fits)} fits"
        conclusion.append(Block("caution", f"{count} have NOT CONVERGED; see the diagnostics."))
    if result.unfinished:
        left = ", ".join(result.unfinished)
        conclusion.append(Block("caution", f"These parts have not been run: {left}."))
    if len(result.verdicts):
        caption = "Does the claim hold? Those on hierarchical fits extend the article's."
        conclusion.append(table(result.overview(), caption))
    return Page(
        "Reproduction of LaFollette et al. (2025)",
        "Data-driven equation discovery reveals nonlinear reinforcement learning in humans",
        {
            "Conclusion": [*conclusion, Block("note", _HOW_TO_READ)],
            **{PARTS[name].title: _section(result, name) for name in result.tables},
            "Not rebuilt": texts("text", NOT_REBUILT),
            "Diagnostics": [
                *texts("alarm", failed),
                Block(
                    "text",
                    f"{result.fits['converged'].sum()} of {len(result.fits)} fits converged.",
                ),
                table(_titled(result.fits.drop(columns="verdict")), "Every fit", folded=True),
            ],
            "Methods": _methods(result),
        },
    )


def _section(result: Reproduction, name: str) -> list[Block]:
    part, tables = PARTS[name], result.tables[name]
    blocks = [Block("text", part.method)]
    shown = {key: text for key, text in part.captions.items() if 0 < len(tables[key]) <= _MOST_ROWS}
    blocks += [table(_titled(tables[key]), shown.pop(key)) for key in _UNFOLDED if key in shown]
    for key, plot in FIGURES.items():
        if plot.part == name:
            blocks.append(figure(plot.caption, reproduced, result, key))
    verdicts = result.verdicts[result.verdicts["part"] == name]
    for claim, rows in verdicts.groupby("claim", sort=False):
        items = [
            f"{x.dataset}, {TITLES[str(x.method)]}: {x.answer}; {x.evidence}.".removeprefix("all, ")
            for x in rows.itertuples()
        ]
        blocks += [Block("heading", f"Claim: {claim}"), Block("list", content=items)]
    blocks += texts("text", result.remarks[name])
    return blocks + [table(_titled(tables[key]), text, folded=True) for key, text in shown.items()]


def _titled(frame: pd.DataFrame) -> pd.DataFrame:
    """A table with its methods in words."""
    for name in frame.columns.intersection(list(TITLES)):
        frame = frame.assign(**{name: frame[name].map(_in_full)})
    if "method" in frame:
        frame = frame.assign(method=frame["method"].replace(TITLES))
    return frame.rename(columns=lambda name: TITLES.get(name, name.replace("_", " ")))


def _in_full(value: float) -> float | str:
    """Table 1 prints two decimals, and its models can differ by less than one unit."""
    return f"{value:,.2f}" if abs(value) >= 100 else value


def _methods(result: Reproduction) -> list[Block]:
    used = ["study1", *(x for name in result.tables for x in PARTS[name].datasets)]
    libraries = ", ".join(
        f"{x} {version(x)}" for x in ("llvmlite", "stanli", "pysindy", "statsmodels")
    )
    return [
        Block("text", _CRITERIA),
        Block(
            "text",
            "Values under “article” are those printed by LaFollette et al., whose open data and "
            "code make this check possible. All others were computed from the authors' data, with "
            f"seed {result.seed}, by qqw-bayes {__version__} ({libraries}). Likelihoods were "
            "written in Stan. Each saved fit holds its priors, bounds and versions.",
        ),
        Block("heading", "References"),
        Block("list", content=list(dict.fromkeys(map(citation, used)))),
    ]

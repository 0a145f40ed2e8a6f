"""What a reproduction found: its tables, and the verdicts that follow from them."""

import os
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from qqw_bayes.data.write import write_tables
from qqw_bayes.inference.display import Block, Shown, texts
from qqw_bayes.reproduction.findings import NO, YES, Verdict
from qqw_bayes.reproduction.methods import PUBLISHED, TITLES
from qqw_bayes.reproduction.parts import HEADLINES, PARTS
from qqw_bayes.reproduction.workspace import FITS, Tables

# Every file that `to_csv` can write.
CSV_FILES = [
    "verdicts.csv",
    "fits.csv",
    *(f"{name}_{table}.csv" for name, part in PARTS.items() for table in part.captions),
]


@dataclass(frozen=True, eq=False, repr=False)
class Reproduction(Shown):
    """The article's figures beside ours. Printing it gives the verdict on each claim.

    Attributes
    ----------
    tables : dict
        For each finished part, its DataFrames by name: ``tables["table1"]["figures"]``.
    seed : int
    """

    tables: dict[str, Tables]
    seed: int

    @cached_property
    def _judged(self) -> dict[str, list[Verdict | str]]:
        return {name: list(PARTS[name].judge(tables)) for name, tables in self.tables.items()}

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """For each claim, dataset and method: ``yes``, ``no`` or ``unclear``, and the evidence."""
        rows = [(k, *x) for k, found in self._judged.items() for x in found if isinstance(x, tuple)]
        return pd.DataFrame(rows, columns=["part", *Verdict._fields])

    @cached_property
    def remarks(self) -> dict[str, list[str]]:
        """What else each part found, in sentences."""
        return {k: [x for x in found if isinstance(x, str)] for k, found in self._judged.items()}

    @cached_property
    def fits(self) -> pd.DataFrame:
        """Each fit behind the tables, whether it converged, and its file for `load`."""
        used = pd.concat([tables[FITS] for tables in self.tables.values()])
        return used.drop_duplicates(ignore_index=True)

    @property
    def unfinished(self) -> list[str]:
        """The parts that have not been run."""
        return [name for name in PARTS if name not in self.tables]

    def overview(self) -> pd.DataFrame:
        """A row for each claim, with the answers of the published and of the fair methods."""
        rows = {}
        for claim, own in self.verdicts.groupby("claim", sort=False):
            published = own["method"] == PUBLISHED
            fair = own[~published].groupby("method", sort=False)
            answers = {TITLES[str(k)].removeprefix("fair, "): _merged(x) for k, x in fair}
            if len(set(answers.values())) > 1:
                answers = {variant: f"{x} ({variant})" for variant, x in answers.items()}
            rows[claim] = (_merged(own[published]), "; ".join(dict.fromkeys(answers.values())))
        columns = ["by the published method", "by the fair method"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("claim")

    @property
    def conclusion(self) -> str:
        """The answers to the article's main claims, and how many claims each method bears out."""
        published, answered = self.verdicts["method"] == PUBLISHED, self.overview()
        main = self.verdicts[self.verdicts["part"].isin(HEADLINES)].drop_duplicates("part")
        sentences = [
            "That {}: {} by the published method, and {} by the fair method.".format(
                claim[0].lower() + claim[1:], *answered.loc[claim]
            )
            for claim in main["claim"]
        ]
        for rows, opening, scope in (
            (self.verdicts[published], "Of {} claims checked by the published method", ""),
            (self.verdicts[~published], "Of {} put to the fair method", " and by every variant"),
        ):
            answers = [set(own) for _, own in rows.groupby("claim")["answer"]]
            always, never = answers.count({YES}), answers.count({NO})
            if answers:
                sentences.append(
                    f"{opening.format(len(answers))}, {always} hold{'s' * (always == 1)} in every "
                    f"dataset{scope}, {never} in none, and {len(answers) - always - never} in part "
                    "or not clearly."
                )
        return " ".join(sentences) or "The parts that have been run test no claim."

    @property
    def cautions(self) -> list[str]:
        """The fits that have not converged."""
        failed = self.fits[~self.fits["converged"].astype(bool)].itertuples()
        return [f"{x.dataset}, {x.model} by {x.method}: {x.verdict}" for x in failed]

    def to_csv(self, folder: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the verdicts, the list of fits, and each part's tables into a folder."""
        files = {"verdicts.csv": self.verdicts, "fits.csv": self.fits}
        for name, tables in self.tables.items():
            files |= {f"{name}_{key}.csv": tables[key] for key in PARTS[name].captions}
        write_tables(files, folder, force=force)

    def _blocks(self) -> list[Block]:
        claims = [
            Block("list", str(claim), [f"{method}: {x}" for method, x in answers.items() if x])
            for claim, answers in self.overview().to_dict("index").items()
        ]
        left = [f"Not run: {', '.join(self.unfinished)}."] * bool(self.unfinished)
        return [Block("lead", self.conclusion), *claims, *texts("caution", left + self.cautions)]


def _merged(verdicts: pd.DataFrame) -> str:
    """One method's answers for all datasets, in a few words."""
    answers = verdicts["answer"]
    if answers.nunique() < 2:
        return "".join(answers.unique())
    if len(answers) == 2:
        return ", ".join(answers + " in " + verdicts["dataset"])
    return ", ".join(f"{answer} in {count}" for answer, count in answers.value_counts().items())

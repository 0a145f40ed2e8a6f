"""What a discovery found, in tables, in words and as JSON."""

import json
import os
from dataclasses import dataclass, field, fields
from typing import Any

import pandas as pd

from qqw_bayes import __version__
from qqw_bayes.data.trials import Trials
from qqw_bayes.data.write import atomic_path
from qqw_bayes.inference import display
from qqw_bayes.inference.fit import Fit
from qqw_bayes.models.model import Model
from qqw_bayes.models.rule_records import rule_to_record
from qqw_bayes.models.rules import Rule


@dataclass(frozen=True, eq=False, repr=False)
class Discovery(display.Shown):
    """The model that the evidence supports, with the evidence on each term.

    A discovery from reports has the further attributes of `ReportDiscovery`.

    Attributes
    ----------
    conclusion : tuple of str
        The findings in sentences, the main one first.
    model : Model
        The supported rule with its options, ready for `fit`. `rule` is the rule alone.
    supported_equation : str
        The change in the value Q, as in ``a*r - b*Q^2``.
    terms : DataFrame
        The evidence on each term, with a verdict.
    path : DataFrame
        The best equation or model of each size.
    refits : DataFrame
        The score of every model that was fitted.
    simulations : DataFrame
        The evidence on each term in each simulated study.
    fits : dict of Fit
        For reports, the maximum-likelihood fit of each model in `refits`. For choices, the MAP fit
        of the supported model.
    trials : Trials
    settings : dict
    notes : tuple of str
    """

    conclusion: tuple[str, ...]
    supported_equation: str
    terms: pd.DataFrame
    path: pd.DataFrame
    refits: pd.DataFrame
    settings: dict[str, Any]
    notes: tuple[str, ...]
    model: Model = field(metadata={"json": False})
    simulations: pd.DataFrame = field(metadata={"json": False})
    fits: dict[str, Fit] = field(metadata={"json": False})
    trials: Trials = field(metadata={"json": False})

    @property
    def rule(self) -> Rule:
        """The rule that the evidence supports, ready for `fit`."""
        assert self.model.rule
        return self.model.rule

    def to_dict(self) -> dict[str, Any]:
        """The content of discovery.json. Tables are lists of rows, with None for NaN."""
        stored = (item.name for item in fields(self) if item.metadata.get("json", True))
        return {name: _plain(getattr(self, name)) for name in stored} | {
            "supported_model": self.model.name,
            "supported_rule": rule_to_record(self.rule),
            "supported_free": self.model.settings["free"],
            "version": __version__,
        }

    def to_json(self) -> str:
        """`to_dict` as strict JSON."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write `to_json` to a file, which is replaced only with `force`."""
        with atomic_path(path, force=force, kind="JSON file") as draft:
            draft.write_text(self.to_json() + "\n", encoding="utf-8")

    def _tables(self) -> list[pd.DataFrame]:
        shown = ["weight", "lead", "z", "inclusion", "null_inclusion", "power", "verdict"]
        return [self.terms[shown].round(2)]

    def _blocks(self) -> list[display.Block]:
        lead, *findings = self.conclusion
        return [
            display.Block("lead", lead),
            *display.texts("text", findings),
            *map(display.table, self._tables()),
            *display.texts("note", self.notes),
        ]


@dataclass(frozen=True, eq=False, repr=False)
class ReportDiscovery(Discovery):
    """A `Discovery` from reports, which also has the equation that sparse regression finds.

    Attributes
    ----------
    sparse_equation, sparse_fit : str
        That equation as `Rule.from_equation` reads it, and with its weights.
    sparse_rule : Rule or None
        The sparse equation as a rule, whether supported or not; None if it lacks both Q and r.
    r2, r2_held_out, r2_published : float
        The sparse equation's R² on these subjects, on subjects held out, and with the change
        divided by 1.01 as the published code has it (None under the default recipe).
    inclusion : DataFrame
        For each term of the library, its share of bootstrap resamples and its 95% interval.
    sample_size : DataFrame
        How often fewer subjects give the same equation.
    mirror_equation : str
        The sparse equation for 1 - Q and 1 - r.
    tests : DataFrame
        Each challenger's z against each rival.
    nulls : DataFrame
        For each fitted model, how often studies simulated from it give the sparse equation, and
        their instrumented weight of Q^2.
    changes : DataFrame
        The change in reports, by outcome and bin of the earlier report.
    stable_point, stable_point_test : DataFrame or None
        If the sparse equation is ``a*r - b*Q^2``: its two points with bootstrap intervals, and the
        mixed-effects test around the first.
    """

    sparse_equation: str
    sparse_fit: str
    mirror_equation: str
    r2: float
    r2_held_out: float
    r2_published: float | None
    inclusion: pd.DataFrame
    sample_size: pd.DataFrame
    tests: pd.DataFrame
    nulls: pd.DataFrame
    changes: pd.DataFrame
    stable_point: pd.DataFrame | None
    stable_point_test: pd.DataFrame | None
    sparse_rule: Rule | None = field(metadata={"json": False})

    @property
    def enough_subjects(self) -> int | None:
        """The fewest subjects tried who give the sparse equation in 95% of draws, and all above."""
        reliable = (self.sample_size["same_equation"] >= 0.95)[::-1].cummin()
        return int(reliable.index[reliable].min()) if reliable.any() else None

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"enough_subjects": self.enough_subjects}

    def _tables(self) -> list[pd.DataFrame]:
        shown = ["weight", "inclusion", "iv_estimate", "iv_se", "null_inclusion", "verdict"]
        refits = self.refits[["parameters", "score", "z_behind_supported"]]
        return [self.terms[shown].round(3), refits.round(1)]


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        table = value.reset_index(drop=value.index.names == [None])
        return json.loads(table.to_json(orient="records", double_precision=12))
    return list(value) if isinstance(value, tuple) else value

"""Bring a fit file of format 1 up to format 2, in memory, with its meaning unchanged."""

import json
import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from qqw_bayes.language import printing
from qqw_bayes.language import tree as t
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.stan_rule import functions_of_rule

_NOW_SIGNED = ("beta_mb", "beta_mf")
_NOW_STANDARD = re.compile(r"forced|option\d+")


def _scalar(function: t.Function) -> t.Function:
    """A function of vectors, with an element for each lane, as one of a single lane."""

    def of_lanes(kind: t.Type) -> bool:
        return kind.base == "vector" and not any(
            vars(x).get("text", "1") != "1" for x in kind.sizes
        )

    declared = (x for x in t.walk(function) if isinstance(x, t.Declare))
    depth = {x.name: len(x.type.array) for x in declared if of_lanes(x.type)}

    def change(node: Any) -> Any:
        match node:
            case t.Type() if of_lanes(node):
                return replace(node, base="real", sizes=())
            case t.Binary(operator) | t.Assign(operator=operator):
                return replace(node, operator=operator.removeprefix("."))
            case t.Index(t.Name(name), indices) if len(indices) > depth.get(name, math.inf):
                return replace(node, indices=indices[:-1]) if indices[:-1] else node.base
            case t.Call("rows" | "size" | "num_elements", (x,)) if t.names_in(x) & set(depth):
                return t.Number("1")
            case t.Call("rep_vector", (x, t.Name() | t.Number("1"))):
                return t.Binary("*", t.Number("1.0"), x)
            case t.Call("zeros_vector" | "ones_vector" as name):
                return t.Number.of(float(name == "ones_vector"))
        return node

    return t.transform(function, change)


def upgrade_model(record: dict[str, Any]) -> dict[str, Any]:
    """Values started at half the outcome scale, and two weights could not be negative."""
    settings, rule = record["settings"], record["rule"]
    # Groups were independent unless asked otherwise.
    settings["correlated"] = bool(settings.get("correlated"))
    if rule and rule["kind"] == "stan":
        functions = functions_of_rule(rule["text"], rule["name"])
        rule["text"] = printing.statements(tuple(map(_scalar, functions)))
    for saved in record["parameters"]:
        if saved["name"] in _NOW_SIGNED and saved["value"] is None and not settings["preset"]:
            upper = saved["upper"] if math.isfinite(saved["upper"]) else None
            settings["bounds"].setdefault(saved["name"], [saved["lower"], upper])
    return record | {"outcome_range": [0.0, 1.0]}


def upgrade_trials(about: dict[str, Any]) -> dict[str, Any]:
    """Some names that now have a meaning were then those of any covariate."""
    names = [column["name"] for column in about["columns"]]
    covariates = [name for name in names if _NOW_STANDARD.fullmatch(name)]
    covariates += ["context"] * (about["task"] != "bandit" and "context" in names)
    return about | {
        "blocks": "fresh",
        "outcome_range": [0.0, about["outcome_scale"]],
        "only_covariates": covariates,
    }


def label_axes(tree: xr.DataTree, problem: Problem) -> None:
    """Format 1 held coefficients and effects by position, in the order of its saved parameters."""
    design = problem.design
    saved = [fields["name"] for fields in json.loads(tree.attrs["model"])["parameters"]]
    rank = np.array([saved.index(owner) for owner in design.owners])
    coefficients = np.array(design.coefficients.names)[np.argsort(rank, kind="stable")]
    on = np.array([d for d, _ in design.effects])
    order = np.lexsort((rank[on], np.arange(len(on)) >= len(rank)))
    labels = {
        "subject": tree["posterior"]["subject"].to_numpy(),
        "coefficient": coefficients,
        "other_coefficient": coefficients,
        "term": np.array(design.group_parameters().names)[order],
    }
    for name in {"optima", "mixing", "group_state"} & set(tree.children):
        group = tree[name].to_dataset()
        group = group.rename_dims(effect_index="term") if "effect_index" in group.dims else group
        tree[name] = group.assign_coords({k: x for k, x in labels.items() if k in group.dims})

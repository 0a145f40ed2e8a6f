"""The parts of a fit as one NetCDF file, and back. docs/file-format.md describes the format."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from qqw_bayes.data.trials import Trials
from qqw_bayes.data.write import atomic_path
from qqw_bayes.errors import QqwError
from qqw_bayes.inference import migration, netcdf
from qqw_bayes.inference.convergence import Mixing
from qqw_bayes.inference.draws import Draws
from qqw_bayes.inference.group import GroupState
from qqw_bayes.inference.optimise import Optima
from qqw_bayes.models.abstract import AbstractModel
from qqw_bayes.models.model import Model
from qqw_bayes.models.own.model import ProgramModel
from qqw_bayes.models.own.records import program_from_record, program_to_record
from qqw_bayes.models.own.vetting import Findings
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.rule_records import rule_from_record, rule_to_record
from qqw_bayes.models.stan_code import subject_code

FORMAT_VERSION = 2
# This stands in an attribute, and at the file's end before the digest of all that precedes it.
_SEAL = b"sealed by qqw-bayes with SHA-256"
_DIGEST_SIZE = hashlib.sha256().digest_size
_GROUP_DIMS = {
    "effect": ("chain", "draw", "term"),
    "spread": ("chain", "draw", "coefficient"),
    "correlation": ("chain", "draw", "coefficient", "other_coefficient"),
}
HOW = ("method", "pooling", "engine", "seed", "settings", "versions", "expressions")


def _model_record(model: AbstractModel) -> dict[str, Any]:
    return {
        "name": model.name,
        "task": model.task,
        "rule": rule_to_record(model.rule) if model.rule else None,
        "program": program_to_record(model) if isinstance(model, ProgramModel) else None,
        "options": model.named_options,
        "settings": model.settings,
        "outcome_range": model.outcome_range,
        "uninformed": model.uninformed,
        # Kept in full, so that a fit keeps its priors even if the defaults change.
        "parameters": [asdict(parameter) for parameter in model.parameters.values()],
    }


def _model_from(record: dict[str, Any]) -> Model:
    model: Model
    if record.get("program"):
        model = cast(Model, program_from_record(record["program"], record["settings"]))
    else:
        learner = rule_from_record(record["rule"]) if record["rule"] else record["name"]
        model = Model(learner, record["task"], options=record["options"], **record["settings"])
        model = model.settled_at(tuple(record["outcome_range"]), record.get("uninformed", ()))
    # Names become part of Stan code, so they come from the model and never from the file.
    saved = {fields["name"]: fields for fields in record["parameters"]}
    for name, parameter in model.parameters.items():
        model.parameters[name] = Parameter.from_record(saved[name] | {"above": parameter.above})
    return model


def _trials_group(trials: Trials) -> xr.Dataset:
    """Columns are numbered and text is coded: NetCDF restricts names and has no blank text."""
    variables, columns = {}, []
    for k, (name, column) in enumerate(trials.table.items()):
        values, labels = column.to_numpy(), None
        if values.dtype.kind not in "iuf":
            values, uniques = pd.factorize(column)
            labels = uniques.tolist()
        variables[f"column_{k}"] = ("row", values)
        columns.append({"name": name, "labels": labels})
    about = {key: value for key, value in vars(trials).items() if key not in ("table", "origin")}
    attrs = {"description": _to_json(about | {"columns": columns})}
    return xr.Dataset(variables, coords={"row": trials.table.index.to_numpy()}, attrs=attrs)


def _trials_from(group: xr.Dataset, about: dict[str, Any]) -> Trials:
    columns = {}
    for k, column in enumerate(about["columns"]):
        values = group[f"column_{k}"].to_numpy()
        if column["labels"] is not None:
            values = pd.Series(column["labels"]).reindex(values).array
        columns[column["name"]] = values
    table = pd.DataFrame(columns, index=group["row"].to_numpy())
    described: dict[str, Any] = {
        k: tuple(x) if isinstance(x, list) else x for k, x in about.items() if k != "columns"
    }
    return Trials(table=table, **described)


def _labels(problem: Problem) -> dict[str, list[str]]:
    names = problem.design.coefficients.names
    return {
        "subject": list(problem.subjects),
        "coefficient": names,
        "other_coefficient": names,
        "term": problem.design.group_parameters().names,
    }


def _to_json(record: dict[str, Any]) -> str:
    return json.dumps(record, default=lambda value: value.tolist())


def save(
    path: str | os.PathLike[str],
    problem: Problem,
    result: Draws | Optima,
    idata: xr.DataTree,
    how: dict[str, Any],
    *,
    force: bool,
) -> None:
    groups = {name: node.to_dataset() for name, node in idata.children.items()}
    groups.pop("log_likelihood", None)
    groups["trials"] = _trials_group(problem.trials)
    if isinstance(result, Optima):
        by_subject = {name: ("subject", getattr(result, name)) for name in ("log_lik", "settled")}
        on_bound = (("coefficient", "subject"), result.on_bound)
        groups["optima"] = xr.Dataset(by_subject | {"on_bound": on_bound})
    else:
        figures = vars(result.subject_mixing).items()
        groups["mixing"] = xr.Dataset({k: (("coefficient", "subject"), v) for k, v in figures})
    if isinstance(result, Draws) and result.group is not None:
        state = {name: (dims, getattr(result.group, name)) for name, dims in _GROUP_DIMS.items()}
        groups["group_state"] = xr.Dataset({k: v for k, v in state.items() if v[1] is not None})
    labels = _labels(problem) | {k: idata["posterior"][k].to_numpy() for k in ("chain", "draw")}
    for name, group in groups.items():
        if bare := {k: labels[str(k)] for k in group.dims if k not in group.coords}:
            groups[name] = group.assign_coords(bare)
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {
        "qqw_format": FORMAT_VERSION,
        "fit": _to_json(how),
        "model": _to_json(_model_record(problem.model)),
        "program": subject_code(problem.model, problem.trials, problem.recipe),
        "seal": _SEAL.decode(),
    }
    if findings := problem.task.findings:
        tree.attrs["findings"] = _to_json(asdict(findings))
    content = netcdf.to_bytes(tree)
    digest = hashlib.sha256(content)
    digest.update(_SEAL)
    with atomic_path(path, force=force) as temporary, temporary.open("wb") as file:
        file.writelines([content, _SEAL, digest.digest()])


def _parts_from(tree: xr.DataTree, version: int) -> tuple[Problem, Draws | Optima, dict[str, Any]]:
    trials = tree.children["trials"].dataset
    about, record = json.loads(trials.attrs["description"]), json.loads(tree.attrs["model"])
    if version == 1:
        about, record = migration.upgrade_trials(about), migration.upgrade_model(record)
    findings = Findings(**json.loads(tree.attrs["findings"])) if record.get("program") else None
    problem = Problem(_trials_from(trials, about), _model_from(record), None, findings)
    if version == 1:
        migration.label_axes(tree, problem)
    links, labels = problem.design.coefficients, _labels(problem)

    def arrays(name: str) -> dict[str, Any]:
        group = tree[name].dataset if name in tree.children else xr.Dataset()
        ordered = group.sel({axis: labels[axis] for axis in labels if axis in group.dims})
        return {str(key): variable.to_numpy() for key, variable in ordered.data_vars.items()}

    posterior = arrays("posterior")
    values = np.stack([posterior[name] for name in links.names], axis=2)
    if tree["posterior"].sizes["subject"] != len(problem.subjects):
        raise ValueError("its estimates and its trials have different subjects")
    result: Draws | Optima
    if "optima" in tree.children:
        # A condition that a subject never met has no estimate, but the program needs some value.
        shares = np.full(values.shape[2:], 0.5)
        unused = links.constrain(links.each("prior_quantile", shares))
        values = np.where(problem.uses_coefficient, values[0, 0], unused)
        result = Optima(values, **arrays("optima"))
    else:
        group = GroupState(**arrays("group_state")) if "group_state" in tree.children else None
        result = Draws(
            links.unconstrain(values), group, arrays("sample_stats"), Mixing(**arrays("mixing"))
        )
    return problem, result, json.loads(tree.attrs["fit"])


def read(path: Path) -> tuple[Problem, Draws | Optima, dict[str, Any]]:
    """The problem, the result and the `HOW` that `save` was given."""
    content = path.read_bytes()
    # Damage can make HDF5 loop for ever, so a sealed file is checked before HDF5 sees it.
    body, digest = memoryview(content)[:-_DIGEST_SIZE], content[-_DIGEST_SIZE:]
    if _SEAL in content and hashlib.sha256(body).digest() != digest:
        raise ValueError("it has changed since it was saved")
    tree = netcdf.from_bytes(content)
    version = int(tree.attrs["qqw_format"])
    if version > FORMAT_VERSION:
        raise QqwError(
            f"{path} has format {version}, from a newer qqw-bayes; this one reads up to format "
            f"{FORMAT_VERSION}. Update qqw-bayes."
        )
    return _parts_from(tree, version)

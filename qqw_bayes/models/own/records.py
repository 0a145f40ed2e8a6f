"""A user's program as plain data, so that a saved fit brings it back without running it."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from qqw_bayes.models.classic.model import ClassicModel, Shipped
from qqw_bayes.models.own.bound import Binding
from qqw_bayes.models.own.model import ProgramModel
from qqw_bayes.models.own.source import Source
from qqw_bayes.models.parameters import Parameter


def program_to_record(model: ProgramModel) -> dict[str, Any]:
    source = {x.name: getattr(model.source, x.name) for x in fields(model.source) if x.compare}
    return source | asdict(model.binding)


def program_from_record(record: Mapping[str, Any], settings: Mapping[str, Any]) -> ProgramModel:
    source = Source(str(record["name"]), str(record["text"]))
    source.check()
    if family := record.get("family"):
        source = Shipped(
            source.name, source.text, family, tuple(record["options"]), record["summary"]
        )
    bound = Binding(
        record["constants"],
        tuple(record["per_subject"]),
        {name: tuple(map(int, shape)) for name, shape in record["shapes"].items()},
        {name: Parameter.from_record(own) for name, own in record["declared"].items()},
        record["doubts"],
    )
    model = (ClassicModel if family else ProgramModel)(source, bound=bound, **settings)
    model.is_settled = True
    return model

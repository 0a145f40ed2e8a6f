"""Rules as plain data, so that a saved fit can bring its rule back."""

import math
from collections.abc import Mapping
from typing import Any

from qqw_bayes.errors import QqwError
from qqw_bayes.models.rules import RULES, Rule, rule_from_code


def rule_to_record(rule: Rule) -> dict[str, Any]:
    """Describe a rule in values that JSON can hold.

    Examples
    --------
    >>> rule_to_record(RULES["rw"])
    {'kind': 'built_in', 'name': 'rw'}
    """
    if rule == RULES.get(rule.name):
        return {"kind": "built_in", "name": rule.name}
    record = {
        "kind": "equation" if rule.equation else "stan",
        "name": rule.name,
        "text": rule.equation or rule.own_code,
        "bounds": {
            p.name: [bound if math.isfinite(bound) else None for bound in (p.lower, p.upper)]
            for p in rule.parameters
        },
        "typical": {p.name: p.typical for p in rule.parameters},
    }
    if not record["text"] or rule_from_record(record) != rule:
        raise QqwError(
            f"The rule {rule.name} was put together by hand, so it could not be loaded again. "
            "Make it with Rule.from_equation or Rule.from_stan."
        )
    return record


def rule_from_record(record: Mapping[str, Any]) -> Rule:
    """Rebuild a rule. An equation is parsed, and Stan code is checked, as if it were new.

    Examples
    --------
    >>> rule = Rule.from_equation("a*(r - Q) + c")
    >>> rule_from_record(rule_to_record(rule)) == rule
    True
    """
    match record:
        case {"kind": "built_in", "name": str(name)} if name in RULES:
            return RULES[name]
        case {"kind": "equation" | "stan" as kind, "name": str(name), "text": str(text)}:
            bounds, typical = record.get("bounds"), record.get("typical")
            if kind == "stan":
                return rule_from_code(text, name, bounds, typical)
            return Rule.from_equation(text, name=name, bounds=bounds, typical=typical)
    raise QqwError(
        f"The saved rule {str(record)[:80]} is not one that this version knows. Update qqw-bayes, "
        "or fit the model again."
    )

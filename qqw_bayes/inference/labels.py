"""What each of several fits is called in a table or a legend."""

from collections import Counter
from collections.abc import Mapping, Sequence

from qqw_bayes.errors import QqwError
from qqw_bayes.inference.fit import Fit

type Fits = Fit | Sequence[Fit] | Mapping[str, Fit]


def by_label(arguments: Sequence[object], caller: str) -> dict[str, Fit]:
    """The fits that a user passed one by one, in one list, or in one dict with their labels."""
    given = arguments[0] if len(arguments) == 1 else arguments
    members = list(given.values()) if isinstance(given, Mapping) else given
    members = members if isinstance(members, list | tuple) else [members]
    fits = [member for member in members if isinstance(member, Fit)]
    if not fits or len(fits) < len(members):
        found = next((type(m).__name__ for m in members if not isinstance(m, Fit)), "nothing")
        raise QqwError(
            f"{caller} takes the results of fit or load, or one list or dict of them; got {found}."
        )
    labels = list(map(str, given)) if isinstance(given, Mapping) else distinct_labels(fits)
    if len(set(labels)) < len(labels):
        raise QqwError(f"Two fits have the same label among {labels}. Give each its own.")
    return dict(zip(labels, fits, strict=True))


def distinct_labels(fits: Sequence[Fit]) -> list[str]:
    """Each model's name, with what sets a fit apart from others of that name."""
    labels = []
    for fit in fits:
        namesakes = [_traits(other) for other in fits if other.model.name == fit.model.name]
        own = [trait for trait in _traits(fit) if not all(trait in t for t in namesakes)]
        labels.append(fit.model.name + (f" ({', '.join(own)})" if own else ""))
    return numbered(labels)


def numbered(labels: list[str]) -> list[str]:
    """Tell equal labels apart by number."""
    counts = Counter(labels)
    return [
        f"{label} #{labels[: k + 1].count(label)}" if counts[label] > 1 else label
        for k, label in enumerate(labels)
    ]


def _traits(fit: Fit) -> list[str]:
    how = {"hierarchical": "hierarchical", "none": "unpooled"}[fit.pooling]
    traits = [how if fit.method == "mcmc" else fit.method]
    # What was fitted counts, and not whether the default was spelled out.
    settings = fit.model.settings | {"correlated": None, "uncorrelated": is_uncorrelated(fit)}
    for setting, given in settings.items():
        if isinstance(given, Mapping):
            joint = {"priors": " ~ ", "bounds": " in ", "fixed": "=", "by": " by "}.get(
                setting, " "
            )
            traits += [f"{name}{joint}{value}" for name, value in given.items()]
        elif isinstance(given, list):
            traits += [f"{name} {setting}" for name in given]
        elif given:
            traits.append(setting if given is True else f"{setting}={given}")
    return traits


def is_uncorrelated(fit: Fit) -> bool:
    """Whether a fit has a group whose parameters could have been correlated, and are not."""
    design = fit.problem.design
    return fit.pooling == "hierarchical" and len(design.owners) > 1 and not design.correlated

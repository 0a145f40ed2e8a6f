"""A fit never changes, and in a notebook it enters one comparison after another."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate
from weakref import WeakKeyDictionary

from qqw_bayes.inference.fit import Fit


def once_per_fit[**How, Result](
    compute: Callable[Concatenate[Fit, How], Result],
) -> Callable[Concatenate[Fit, How], Result]:
    """Keep a result for as long as its fit lives. Other arguments must not affect it."""
    results: WeakKeyDictionary[Fit, Result] = WeakKeyDictionary()

    @wraps(compute)
    def cached(fit: Fit, /, *how: How.args, **named: How.kwargs) -> Result:
        if fit not in results:
            results[fit] = compute(fit, *how, **named)
        return results[fit]

    return cached

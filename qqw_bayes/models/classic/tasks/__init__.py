"""The classic tasks. Each module here declares one, as ``TASK``, with its usual experiment."""

from importlib import import_module
from pkgutil import iter_modules

from qqw_bayes.models.classic.declaration import Classic

CLASSIC: dict[str, Classic] = {
    module.name: import_module(f"{__name__}.{module.name}").TASK
    for module in iter_modules(__path__)
}

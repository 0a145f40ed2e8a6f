"""Bring a saved fit back."""

import os
from pathlib import Path

from qqw_bayes.errors import QqwError
from qqw_bayes.inference import storage
from qqw_bayes.inference.fit import Fit


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` or the command line wrote. Nothing in the file is run.

    Parameters
    ----------
    path : path
        The file, or the folder that holds ``fit.nc``.

    Examples
    --------
    >>> import tempfile, pandas as pd, qqw_bayes as qb
    >>> table = pd.DataFrame({"subject": "A", "choice": [1, 1, 1, 2], "outcome": [1, 0, 1, 0]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     qb.fit(table, "random", "mle").save(f"{folder}/fit.nc")
    ...     qb.load(folder).model.name
    'random'
    """
    path = Path(path).expanduser()
    path = path / "fit.nc" if path.is_dir() else path
    if not path.is_file():
        raise QqwError(f"There is no fit file at {path}.")
    try:
        problem, result, how = storage.read(path)
        return Fit(problem, result, **how)
    except QqwError:
        raise
    except (OSError, KeyError, ValueError, TypeError, IndexError, RuntimeError) as error:
        raise QqwError(
            f"{path} is damaged, or is not a fit that qqw-bayes saved ({error}). "
            "Restore it from a copy, or fit the model again."
        ) from error

"""Run the parts of a reproduction, going on from whatever was saved."""

import os
from collections.abc import Iterable
from functools import partial

from qqw_bayes.data.write import destination
from qqw_bayes.errors import require_count, require_known
from qqw_bayes.inference.workers import one_blas_thread
from qqw_bayes.reproduction.parts import PARTS
from qqw_bayes.reproduction.result import Reproduction
from qqw_bayes.reproduction.workspace import Workspace


@one_blas_thread()
def reproduce(
    folder: str | os.PathLike[str],
    parts: str | Iterable[str] | None = None,
    *,
    mirror: str | os.PathLike[str] | None = None,
    seed: int = 1,
    cores: int | None = None,
    progress: bool = True,
    force: bool = False,
) -> Reproduction:
    """Recompute the figures and tables of LaFollette et al., by their method and by a fair one.

    Parameters
    ----------
    folder : path
        Where each fit and part is saved as it ends. A later call goes on from there.
    parts : str or list of str, optional
        Any of equations, changes, stable_point, one_subject, bic, exponent, table1, stakes,
        loo_reports and loo_bandits. By default all. Parts that the folder holds already are in
        the result too.
    mirror : address or folder, optional
        A copy of the published data, as in `datasets.load`. By default they are downloaded.
    seed : int
    cores : int, optional
        By default, all.
    progress : bool
        Print a line for each part and fit, and show progress bars in terminals and notebooks.
    force : bool
        Whether the work of a run with another seed or version may be replaced.

    Returns
    -------
    Reproduction
        `report` makes a page of it.

    Examples
    --------
    One part, for which the two studies of reports are downloaded::

        import qqw_bayes as qb
        result = qb.reproduce("reproduction", "changes")
        print(result.remarks["changes"])
    """
    asked = [parts] if isinstance(parts, str) else list(parts or PARTS)
    for name in asked:
        require_known("part", name, PARTS)
    require_count("seed", seed, 0)
    if cores is not None:
        require_count("cores", cores)
    work = Workspace(destination(folder), int(seed), mirror, cores, progress)
    work.check_folder(PARTS, force)

    done = {name: tables for name in PARTS if (tables := work.saved_tables(name))}
    left = [name for name in PARTS if name in asked and name not in done]
    if done:
        work.say(f"Already finished: {', '.join(done)}.")
    # A download that fails should do so now, and not after the first fits.
    for dataset in dict.fromkeys(x for name in left for x in PARTS[name].datasets):
        work.say(f"Reading {dataset}")
        work.trials(dataset)
    work.journal.claim()
    for number, name in enumerate(left, 1):
        work.say(f"Part {number} of {len(left)}: {PARTS[name].title}")
        done[name] = work.tables(name, partial(PARTS[name].measure, work))
    return Reproduction({name: done[name] for name in PARTS if name in done}, work.seed)

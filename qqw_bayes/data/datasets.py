"""Published datasets, downloaded from their authors' repositories on first use.

The data belong to their authors, and most state no licence, so this package holds none of them.
"""

import json
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from pathlib import Path

import pandas as pd
import platformdirs

from qqw_bayes.data import originals
from qqw_bayes.data.read import describe, read_trials
from qqw_bayes.data.sheet import listed
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError

__all__ = ["available", "citation", "load"]

_GITHUB = "https://github.com"
_LAFOLLETTE = (
    "LaFollette et al. (2025). Data-driven equation discovery reveals nonlinear reinforcement "
    "learning in humans. PNAS, 122(31). https://doi.org/10.1073/pnas.2413441122"
)
_LEFEBVRE = (
    "Lefebvre, Lebreton, Meyniel, Bourgeois-Gironde & Palminteri (2017). Behavioural and neural "
    "characterization of optimistic reinforcement learning. Nature Human Behaviour, 1, 0067. "
    "https://doi.org/10.1038/s41562-017-0067"
)
_PALMINTERI = (
    "Palminteri, Lefebvre, Kilford & Blakemore (2017). Confirmation bias in human reinforcement "
    "learning: Evidence from counterfactual feedback processing. PLOS Computational Biology, "
    "13(8), e1005684."
)
_CHAMBON = (
    "Chambon, Théro, Vidal, Vandendriessche, Haggard & Palminteri (2020). Information about "
    "action outcomes differentially affects learning from self-determined versus imposed choices. "
    "Nature Human Behaviour, 4, 1067-1079. https://doi.org/10.1038/s41562-020-0919-5"
)
_FONTANESI = (
    "Fontanesi, Gluth, Spektor & Rieskamp (2019). A reinforcement learning diffusion decision "
    "model for value-based decisions. Psychonomic Bulletin & Review. "
    "https://doi.org/10.3758/s13423-018-1554-2"
)
_KOOL = (
    "Kool, Gershman & Cushman (2017). Cost-benefit arbitration between multiple reinforcement-"
    "learning systems. Psychological Science, 28(9), 1321-1333. "
    "https://doi.org/10.1177/0956797617708288"
)
_DECKER = (
    "Decker, Otto, Daw & Hartley (2016). From creatures of habit to goal-directed learners: "
    "Tracking the developmental emergence of model-based reinforcement learning. Psychological "
    "Science, 27(6), 848-858. https://doi.org/10.1177/0956797616639301"
)
_POTTER = (
    "Potter, Bryce & Hartley (2017). Cognitive components underpinning the development of model-"
    "based learning. Developmental Cognitive Neuroscience, 25, 272-280. "
    "https://doi.org/10.1016/j.dcn.2016.10.005"
)
_NUSSENBAUM = (
    "Nussenbaum, Scheuplein, Phaneuf, Evans & Hartley (2020). Moving developmental research "
    "online: Comparing in-lab and web-based studies of model-based reinforcement learning. "
    "Collabra: Psychology, 6(1). https://doi.org/10.1525/collabra.17213"
)


@dataclass(frozen=True)
class _Dataset:
    task: str
    subjects: int
    citation: str
    tidy: Callable[[list[Path]], pd.DataFrame]


_DATASETS = {
    "study1": _Dataset("report", 455, _LAFOLLETTE, originals.reports),
    "study2": _Dataset("report", 177, _LAFOLLETTE, originals.reports),
    "lefebvre2017_exp1": _Dataset("bandit", 50, _LEFEBVRE, originals.bandit),
    "lefebvre2017_exp2": _Dataset("bandit", 35, _LEFEBVRE, originals.bandit),
    "palminteri2017_exp1": _Dataset(
        "bandit", 20, _PALMINTERI, partial(originals.bandit, contexts_per_block=4)
    ),
    "chambon2020_exp4": _Dataset("bandit", 20, _CHAMBON, originals.bandit_in_runs),
    "fontanesi2019": _Dataset("bandit", 27, _FONTANESI, originals.timed_pairs),
    "kool2017_exp1": _Dataset("two_step", 98, _KOOL, originals.kool_deterministic),
    "kool2017_exp2": _Dataset("two_step", 100, _KOOL, originals.kool_stochastic),
    "decker2016": _Dataset("two_step", 80, _DECKER, originals.hartley_in_lab),
    "potter2017": _Dataset("two_step", 74, _POTTER, originals.hartley_in_lab),
    "nussenbaum2020": _Dataset("two_step", 151, _NUSSENBAUM, originals.hartley_online),
}


def available() -> pd.DataFrame:
    """List the datasets, with their task, number of subjects and citation.

    Examples
    --------
    >>> available().loc["study2", "task"]
    'report'
    """
    rows = [(name, d.task, d.subjects, d.citation) for name, d in _DATASETS.items()]
    return pd.DataFrame(rows, columns=["name", "task", "subjects", "citation"]).set_index("name")


def citation(name: str) -> str:
    """Return the article to cite for a dataset.

    Examples
    --------
    >>> citation("potter2017")[:30]
    'Potter, Bryce & Hartley (2017)'
    """
    if name not in _DATASETS:
        raise QqwError(f"There is no dataset {name!r}. The datasets are {listed(_DATASETS)}.")
    return _DATASETS[name].citation


def load(
    name: str,
    *,
    mirror: str | os.PathLike[str] | None = None,
    cache: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> Trials:
    """Load a published dataset. Its files are checked against their hashes on every use.

    Parameters
    ----------
    name : str
        One of `available`.
    mirror : address or folder, optional
        What stands in for ``https://github.com``, such as a copy of another machine's cache. The
        default is the environment variable ``QQW_DATA_MIRROR``.
    cache : folder, optional
        Where downloads are kept. The default is ``QQW_DATA_CACHE``, or else the user's cache.
    quiet : bool
        Do not print the line that says what was read.

    Examples
    --------
    >>> name = available().index[1]
    >>> load(name, quiet=True)  # doctest: +SKIP
    <Trials: report, 177 subjects, 18,585 trials>
    """
    note = f"Please cite: {citation(name)}"
    mirror = mirror or os.environ.get("QQW_DATA_MIRROR") or _GITHUB
    cache = cache or os.environ.get("QQW_DATA_CACHE")
    folder = Path(cache or platformdirs.user_cache_path("qqw-bayes") / "datasets")
    table = _DATASETS[name].tidy(_fetch(name, os.fspath(mirror).rstrip("/"), folder.expanduser()))
    trials = read_trials(table.reset_index(drop=True), as_is=True, quiet=True)
    trials = replace(trials, notes=(*trials.notes, note))
    if not quiet:
        print(describe(trials, name), file=sys.stderr)
    return trials


def _fetch(name: str, mirror: str, cache: Path) -> list[Path]:
    import pooch

    source = json.loads(files(__package__).joinpath("sources.json").read_text("utf-8"))[name]
    prefix = f"{source['repository'].removeprefix(_GITHUB + '/')}/raw/{source['commit']}"
    hashes = {f"{prefix}/{path}": digest for path, digest in source["files"].items()}
    store = pooch.Pooch(cache, f"{mirror}/", hashes)
    online = mirror.startswith(("http://", "https://"))
    downloader = pooch.HTTPDownloader(timeout=30) if online else _copy
    logger, paths = pooch.get_logger(), []
    level = logger.level
    logger.setLevel("WARNING")  # or it prints a long line for each of up to 81 files
    try:
        for path in hashes:
            paths.append(Path(store.fetch(path, downloader=downloader)))
    except OSError as error:  # which includes requests' errors
        raise QqwError(
            f"Cannot fetch {name} from {mirror} into {cache}: {error}\nWithout a connection, set "
            "QQW_DATA_MIRROR to a copy of another machine's cache. If the cache cannot be "
            "written, set QQW_DATA_CACHE to another folder."
        ) from error
    except ValueError as error:
        raise QqwError(
            f"{mirror}/{path} is not the published file: its SHA-256 hash differs, so it was "
            "discarded. Try again, or set QQW_DATA_MIRROR to an intact copy."
        ) from error
    finally:
        logger.setLevel(level)
    return paths


def _copy(location: str, destination: str, _store: object) -> None:
    shutil.copyfile(Path(location).expanduser(), destination)

"""The command that checks an installation."""

import math
import platform
import re
import sys

import qqw_bayes as qb


def doctor() -> None:
    """Check the installation, and show its versions."""
    import os
    from importlib import metadata

    print(f"qqw-bayes {qb.__version__}, Python {platform.python_version()} ({sys.executable})")
    print(f"{platform.platform()}, {os.cpu_count()} core(s)")
    versions = {}
    for requirement in metadata.requires("qqw-bayes") or ():
        if ";" not in requirement:
            name = re.split(r"[^\w.-]", requirement)[0]
            found = next(iter(metadata.distributions(name=name)), None)
            versions[name] = found.version if found else "MISSING"
    print("Libraries:", ", ".join(f"{name} {version}" for name, version in versions.items()))

    healthy = "MISSING" not in versions.values()
    for title, check, needed in (
        ("Embedded engine", _embedded, True),
        ("CmdStan engine (optional)", _cmdstan, False),
    ):
        try:
            print(f"{title}: {check()}")
        except Exception as error:  # a broken install can raise anything, and this is its report
            print(f"{title}: {'FAILED' if needed else 'not available'}. {error}")
            healthy &= not needed
    if not healthy:
        raise qb.QqwError("The installation is broken. Install qqw-bayes in a fresh environment.")


def _embedded() -> str:
    """Fit choices whose answer is known, which also holds the compiled code to Stan."""
    import pandas as pd

    table = pd.DataFrame({"subject": "A", "choice": [1, 1, 1, 2] * 10, "outcome": [1, 0] * 20})
    fit = qb.fit(qb.read_trials(table, quiet=True), "random", "mle", seed=1, progress=False)
    found = fit.subjects.loc["A", "p_first"]
    if not math.isclose(found, 0.75, abs_tol=1e-3):
        raise qb.QqwError(f"A test fit gave {found}, and not 0.75.")
    return f"{fit.versions['engine']}; a test fit gave the right answer."


def _cmdstan() -> str:
    from qqw_bayes.engines import cmdstan

    return f"{cmdstan.version()}; programs are compiled into {cmdstan.cache_folder()}."

"""Try a program in a child process, since stanli can hang or crash beyond the reach of Ctrl-C.

The child runs this file as a script, so the file imports nothing of the package.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

SECONDS, GIGABYTES = 10, 4
LIMITS = f"{SECONDS} seconds and {GIGABYTES} GB"
# The child counts its own processor time where it can. A busy machine needs longer by the clock.
_PATIENCE = 6


def survives(code: str, data: dict[str, Any] | None = None) -> bool:
    """Whether stanli ends within the limits, if only with an error of its own.

    It compiles the code. With `data` it also loads the model, and runs it once.
    """
    job = json.dumps([SECONDS, code, data]).encode()
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "OPENBLAS_NUM_THREADS": "1",
    }
    try:
        child = subprocess.run(
            [sys.executable, "-P", __file__],
            input=job,
            capture_output=True,
            timeout=SECONDS * _PATIENCE,
            env=environment,
        )
    except subprocess.TimeoutExpired:
        return False
    return child.returncode == 0


def _rehearse(seconds: int, code: str, data: dict[str, Any] | None) -> None:
    import numpy as np
    import stanli

    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_DATA, (GIGABYTES << 30, GIGABYTES << 30))
    try:
        mir = stanli.stan_to_mir(code)
        if data is not None:
            model = stanli.bridgestan_model(mir=mir, data=data)
            model.log_density(point := np.full(model.param_unc_num(), 0.5))
            model.param_constrain(point, include_gq=True, rng=model.new_rng(1))
    except RuntimeError as error:
        # Without the limit, it would go on to fill the memory.
        if "bad_alloc" in str(error) or "memory" in str(error):
            raise


if __name__ == "__main__":
    _rehearse(*json.load(sys.stdin))

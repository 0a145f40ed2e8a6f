"""Run Stan with CmdStan, the reference implementation, compiled once into a user cache."""

import hashlib
import logging
import tempfile
from pathlib import Path
from typing import Any

import cmdstanpy
from filelock import FileLock
from numpy.typing import NDArray

from qqw_bayes.cache import cache_root
from qqw_bayes.engines.nuts import SAMPLER_STATS, NutsRun
from qqw_bayes.errors import QqwError

_STANC_OPTIONS = {"O1": True}

cmdstanpy.utils.get_logger().setLevel(logging.ERROR)


def version() -> str:
    try:
        cmdstanpy.cmdstan_path()
    except ValueError:
        raise QqwError(
            "CmdStan is not installed. Get it with `conda install -c conda-forge cmdstan` or "
            "`python -m cmdstanpy.install_cmdstan`, or use the default, embedded engine."
        ) from None
    return "CmdStan " + ".".join(map(str, cmdstanpy.cmdstan_version() or ()))


def cache_folder() -> Path:
    return cache_root() / "cmdstan"


def executable(code: str) -> Path:
    """Compile a program, unless the same text has been compiled by the same CmdStan before."""
    build = repr((version(), cmdstanpy.cmdstan_path(), _STANC_OPTIONS))
    name = hashlib.sha256((build + code).encode()).hexdigest()[:24]
    target = cache_folder() / (name + cmdstanpy.utils.EXTENSION)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if not target.exists():
            with FileLock(target.with_suffix(".lock")):
                if not target.exists():
                    _compile(code, target)
    except OSError as error:
        raise QqwError(
            f"Cannot write to the cache {target.parent}: {error.strerror}. "
            "Set QQW_CACHE to a folder that you can write to."
        ) from None
    return target


def _compile(code: str, target: Path) -> None:
    # Built aside and then moved, so that an interrupted build is never taken for a finished one.
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        source = Path(folder) / "model.stan"
        source.write_text(code, encoding="utf-8")
        try:
            built = cmdstanpy.compile_stan_file(source, stanc_options=dict(_STANC_OPTIONS))
        except ValueError as error:
            ending = "\n".join(line[:200] for line in str(error).splitlines()[-12:])
            raise QqwError(
                "CmdStan could not compile the model. If it came from conda, activate its "
                f"environment first. The compiler ended with:\n{ending}"
            ) from None
        Path(built).replace(target)


def log_density(
    code: str, data: dict[str, Any], parameters: dict[str, Any]
) -> tuple[float, NDArray] | None:
    """The log density without Jacobians and its gradient, or None if Stan rejects the point."""
    model = cmdstanpy.CmdStanModel(exe_file=executable(code))
    try:
        found = model.log_prob(parameters, data, jacobian=False, sig_figs=18).to_numpy(float)[0]
    except RuntimeError:
        return None
    return found[0], found[1:]


def sample(
    code: str, data: dict[str, Any], run: NutsRun
) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
    model = cmdstanpy.CmdStanModel(exe_file=executable(code))
    with tempfile.TemporaryDirectory(prefix="qqw-") as folder:
        result = model.sample(
            data=data,
            chains=len(run.inits),
            inits=list(run.inits),
            inv_metric=run.inverse_metric,
            iter_warmup=run.warmup,
            iter_sampling=run.draws,
            adapt_delta=run.target_accept,
            seed=run.seed,
            parallel_chains=run.cores,
            show_progress=run.live_progress,
            output_dir=folder,
            sig_figs=18,
        )
        shape = (len(run.inits), run.draws)
        variables = {
            name: values.reshape(shape + values.shape[1:])
            for name, values in result.stan_variables().items()
        }
        stats = result.method_variables()
    run.advance(1)
    return variables, {ours: stats[stans].T for stans, ours in SAMPLER_STATS.items()}

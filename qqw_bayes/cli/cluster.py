"""Send a command's work to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Option

from qqw_bayes.errors import QqwError

Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on the Dask cluster with this scheduler.")
]


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Without an address, the work stays on this machine."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise QqwError('--scheduler needs Dask. Run: pip install "qqw-bayes[dask]"') from None
    import joblib

    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise QqwError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Give the address that "
            "`dask scheduler` printed, such as tcp://login1:8786."
        ) from None
    with client, joblib.parallel_config(backend="dask"):
        yield

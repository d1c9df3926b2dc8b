"""The organisation's own Dask cluster, and how to tell that it is gone."""

from concurrent.futures import Executor
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

from secure_vfl.errors import SettingsError, WorkerError

TIMEOUT = 10.0  # seconds


class Cluster(NamedTuple):
    address: str
    client: Any
    executor: Executor
    threads: int

    def is_working(self) -> bool:
        try:
            cores = self.client.sync(self.client.scheduler.ncores, callback_timeout=TIMEOUT / 4)
        except Exception:  # A lost scheduler shows in many ways, which vary with Dask's version.
            return False
        return bool(cores)

    def lost(self) -> WorkerError:
        """The next job connects again."""
        connected.cache_clear()
        cause = f"the Dask cluster at {self.address} has lost its scheduler, or its workers"
        return WorkerError(cause, "start it again, or do without ⟨dask⟩")


def _lacking(client: Any) -> str:
    """Who cannot load our functions, if anyone. The scheduler unpacks every task too."""
    if not all(client.run(find_spec, "secure_vfl").values()):
        return "a worker"
    return "" if client.run_on_scheduler(find_spec, "secure_vfl") else "the scheduler"


@cache
def connected(address: str, process: int) -> Cluster:
    """A forked child needs a connection of its own."""
    try:
        import dask
        from distributed import Client
    except ImportError:
        remedy = "install the extra, with pip install '.[dask]' in the checkout"
        raise SettingsError("a Dask scheduler is named, but Dask is missing", remedy) from None
    # A task carries its own data, which serves once. Dask's advice to load it there does not apply.
    dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"})
    try:
        client = Client(address, timeout=TIMEOUT, set_as_default=False)
    except (TypeError, RuntimeError):  # As Dask reports an address of tls:// with no certificates.
        remedy = "give the certificates under distributed.comm.tls in its configuration"
        raise SettingsError(f"Dask has no TLS settings for {address}", remedy) from None
    except (OSError, ValueError):
        cause = f"no Dask scheduler answers at {address}"
        raise SettingsError(cause, "check that address") from None
    if not (threads := sum(client.nthreads().values())):
        client.close()
        raise SettingsError(f"the Dask cluster at {address} has no workers", "start some")
    if lacking := _lacking(client):
        client.close()
        cause = f"{lacking} of the Dask cluster at {address} cannot import secure_vfl"
        raise SettingsError(cause, "install this same release on its scheduler and every worker")
    return Cluster(address, client, client.get_executor(pure=False), threads)

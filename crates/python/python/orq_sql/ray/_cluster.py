"""The driver's connection to Ray: a cluster that it joins, or a private one that it starts.

Ray reads settings from the environment as it is imported, so this module imports it late.
"""

import contextlib
import logging
import os
import secrets
import signal
import tempfile
from collections.abc import Iterator
from typing import Any

from .._errors import FailedError, InvalidError
from ._signals import Stopped, handle_stop_signals, raise_stopped

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would upload the current folder, which may hold the party's key.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
LOCAL_SETTINGS = {
    "RAY_AUTH_MODE": "token",
    # Despite its name, this holds on Linux too. Ray stays on loopback, and does not look for a route to the outside.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_worker_niceness": "0",
}
OBJECT_STORE_BYTES_PER_WORKER = 128 << 20
# The path of a Unix socket has at most 107 bytes, of which the private folder and Ray's names take up to 86.
LONGEST_TEMP_PATH = 21


@contextlib.contextmanager
def joined_cluster(address: str) -> Iterator[None]:
    """Connects to a running cluster, and leaves it running. Ray takes the token from its own variables."""
    if address == "local":
        raise InvalidError("for a Ray on this machine, leave --address out")
    os.environ.update(SETTINGS)
    # One attempt to reach the cluster lasts 40 s, and Ray would make twenty.
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")
    import ray

    try:
        _connect(f"cannot join the Ray cluster at {address}", address=address)
        yield
    finally:
        handle_stop_signals(signal.SIG_IGN)
        ray.shutdown()


@contextlib.contextmanager
def local_cluster(workers: int) -> Iterator[None]:
    """Runs a Ray on loopback, under a token that only its own processes have."""
    os.environ.update(SETTINGS, **LOCAL_SETTINGS, RAY_AUTH_TOKEN=secrets.token_hex(32))
    for name in ("RAY_ADDRESS", "RAY_REDIS_ADDRESS", "RAY_AUTH_TOKEN_PATH"):
        os.environ.pop(name, None)
    from ray._private.node import Node

    # With the dashboard and usage reporting off, Ray still starts the dashboard's process, only to have it query the
    # metadata addresses of three clouds. No option prevents that.
    Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]

    parent = None if len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TEMP_PATH else "/tmp"
    with tempfile.TemporaryDirectory(prefix="orq-ray-", dir=parent, ignore_cleanup_errors=True) as folder:
        try:
            _connect(
                "cannot start Ray",
                address="local",
                num_cpus=workers,
                num_gpus=0,
                object_store_memory=workers * OBJECT_STORE_BYTES_PER_WORKER,
                include_dashboard=False,
                # Ray opens its own folder to all users, so that lies inside the private one.
                _temp_dir=os.path.join(folder, "ray"),
            )
            yield
        finally:
            handle_stop_signals(signal.SIG_IGN)
            _stop_local_cluster()


def _connect(failure: str, **options: Any) -> None:
    import ray

    try:
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    except SystemExit:
        # This comes from the handler for SIGTERM that `init` installs.
        raise Stopped from None
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise FailedError(f"{failure}: {reason}") from None
    handle_stop_signals(raise_stopped)


def _stop_local_cluster() -> None:
    """Ends all of Ray's processes. Ray alone does not wait for them, and forgets those of an interrupted start."""
    import ray

    # isort: split
    # Ray brings its own psutil.
    import psutil

    processes = psutil.Process().children(recursive=True)
    ray.shutdown()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes, timeout=5)

"""The driver: it is the party to all other members, and hands large plans to its workers."""

import importlib.util
import signal
import sys

from .. import _native
from .._errors import Error, FailedError
from ._cluster import joined_cluster, local_cluster
from ._signals import Stopped, handle_stop_signals, raise_stopped


def main() -> int:
    try:
        handle_stop_signals(raise_stopped)
        try:
            serve(_native.RayParty(sys.argv[1:]))
        finally:
            handle_stop_signals(signal.SIG_IGN)
    except Stopped:
        pass
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return error.status
    return 0


def serve(party: _native.RayParty) -> None:
    if importlib.util.find_spec("ray") is None:
        raise FailedError("Ray is not installed: install orq-sql with its `ray` extra")
    if party.address is None:
        cluster = local_cluster(party.workers)
        cpus = 1
    else:
        cluster = joined_cluster(party.address)
        cpus = party.worker_cpus
    with cluster:
        # This imports Ray, which must wait until its settings are in the environment.
        from ._team import Team

        team = Team(party.workers, cpus)
        team.wait_until_ready()
        party.serve(team.invite)


if __name__ == "__main__":
    sys.exit(main())

"""The party's workers, as the driver sees them."""

import threading
import time
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError
from ray.util.placement_group import placement_group, placement_group_table
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from .._errors import FailedError, RefusedError
from ._worker import Worker, failure_of, last_line, reply_of

# The waits for a place for every worker, for all of them to be up (which includes the former), and for `begin`.
ROOM_SECONDS = 20
READY_SECONDS = 50
BEGIN_SECONDS = 10
POLL_SECONDS = 0.2
ANSWER_THREADS = 8


class Team:
    """The workers belong to this process, so Ray ends them and frees their places when it ends."""

    def __init__(self, count: int, cpus: int) -> None:
        self._cpus = cpus
        self._group = placement_group([{"CPU": cpus} for _ in range(count)], strategy="SPREAD")
        self._workers = [self._start(number) for number in range(count)]
        self._replacing = threading.Lock()

    def invite(self, run: str, invitations: list[bytes]) -> list[bytes]:
        """Hands each worker its invitation, at most once, and returns their answers."""
        self.wait_until_ready()
        workers = list(self._workers)
        answers = [workers[number].begin.remote(run, text, workers) for number, text in enumerate(invitations)]
        deadline = time.monotonic() + BEGIN_SECONDS
        return [reply_of(number, answer, max(0, deadline - time.monotonic())) for number, answer in enumerate(answers)]

    def wait_until_ready(self) -> None:
        """Waits until every worker answers, which gives Ray the time to bring back those that were lost."""
        start = time.monotonic()
        last_had_room = start
        while absent := self._first_absent():
            number, error = absent
            now = time.monotonic()
            has_room = placement_group_table(self._group).get("state") == "CREATED"
            if has_room:
                last_had_room = now
            is_late = now - start > READY_SECONDS
            if not has_room and (is_late or now - last_had_room > ROOM_SECONDS):
                raise self._refusal(number)
            if is_late:
                raise failure_of(number, error)
            time.sleep(POLL_SECONDS)

    def _first_absent(self) -> tuple[int, RayError] | None:
        workers = list(self._workers)
        pings = [worker.ping.remote() for worker in workers]
        ray.wait(pings, num_returns=len(pings), timeout=2)
        for number, ping in enumerate(pings):
            try:
                ray.get(ping, timeout=0)
            except RayError as error:
                if isinstance(error, RayActorError) and error.actor_init_failed:
                    self._replace(number, workers[number])
                    raise FailedError(f"worker {number} cannot start: {last_line(error)}") from None
                return number, error
        return None

    def _start(self, number: int) -> Any:
        actor = ray.remote(Worker).options(
            num_cpus=self._cpus,
            scheduling_strategy=PlacementGroupSchedulingStrategy(self._group, number),
            max_restarts=-1,
            # Nothing may run twice on the same masks. Without retries, Ray does not rebuild a lost reply either.
            max_task_retries=0,
            max_concurrency=ANSWER_THREADS,
            enable_task_events=False,
        )
        return actor.remote()

    def _replace(self, number: int, failed: Any) -> None:
        """Ray gives up on an actor whose constructor has failed, though its node may be repaired by the next run."""
        with self._replacing:
            if self._workers[number] is failed:
                self._workers[number] = self._start(number)

    def _refusal(self, number: int) -> RefusedError:
        return RefusedError(
            f"the Ray cluster has no room for worker {number}: "
            f"--workers {len(self._workers)} with --worker-cpus {self._cpus} needs more CPUs than its nodes have free"
        )

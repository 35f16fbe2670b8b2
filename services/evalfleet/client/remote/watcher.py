"""Follows any number of a service's jobs, on one thread."""

import contextlib
import queue
import threading
import time
from typing import Any, Protocol

import grpc

from evalfleet.client.backend import Ending, OnEnd
from evalfleet.client.remote.rpc import RpcClient
from evalfleet.client.remote.submissions import FULL_REST, NoRoomYet
from evalfleet.spec.errors import JobNotFoundError, UnavailableError
from evalfleet.v1 import evaluation_service_pb2 as pb

# An end costs the scheduler a look at all the jobs of its call. A proxy allows about 100 calls.
JOBS_A_CALL = 256
MOST_SMALL_CALLS = 16
LEAST_REST = 0.02


class Jobs(Protocol):
    def look_at(self, job_id: str, awaited: Any = None) -> Ending | None:
        """The job's ending, if it has one. `awaited` is what a scheduler has just said of it."""

    def repeat_end(self, job_id: str) -> None: ...


class Watcher:
    """It keeps `AwaitJobs` calls open, and its thread runs only while there is a job to follow."""

    def __init__(self, rpc: RpcClient, jobs: Jobs) -> None:
        self._rpc, self._jobs = rpc, jobs
        self._lock = threading.Lock()
        self._running, self._rest = False, LEAST_REST
        self._callbacks: dict[str, list[OnEnd]] = {}
        self._news: queue.SimpleQueue[Any] = queue.SimpleQueue()  # New ids, and calls that ended
        self._calls: dict[Any, list[str]] = {}

    def add(self, job_id: str, on_end: OnEnd) -> None:
        with self._lock:
            if job_id not in self._callbacks:
                self._news.put(job_id)
            self._callbacks.setdefault(job_id, []).append(on_end)
            if not self._running:
                threading.Thread(target=self._run, name="watcher", daemon=True).start()
                self._running = True

    def _run(self) -> None:
        while True:
            try:
                self._ask(self._read_news())
            except Exception:  # The service is away, or the fleet is closed.
                for job_id in list(self._callbacks):
                    self._release(job_id, None)
            with self._lock:
                if not self._callbacks:
                    self._running = False
                    return

    def _read_news(self) -> list[str]:
        """Gives the jobs that no open call covers."""
        news, uncovered, unanswered = [self._news.get()], [], []
        news += [self._news.get() for _ in range(self._news.qsize())]
        for item in news:
            if isinstance(item, str):
                uncovered.append(item)
            elif ids := self._calls.pop(item, None):
                uncovered += ids
                if item.code() != grpc.StatusCode.OK:
                    unanswered += ids
                    continue
                for awaited in item.result().jobs:
                    self._look_at(awaited.job.id, awaited)
                unanswered += item.result().unknown_ids
        # A plain call rides out an outage, recovers a lost job and suits an earlier release.
        began = time.monotonic()
        for job_id in unanswered:
            self._look_at(job_id)
        if any(job_id in self._callbacks for job_id in unanswered):
            time.sleep(max(min(time.monotonic() - began, 1), self._rest))
            self._rest = LEAST_REST
        return [job_id for job_id in dict.fromkeys(uncovered) if job_id in self._callbacks]

    def _ask(self, ids: list[str]) -> None:
        for job_id in ids:
            with contextlib.suppress(JobNotFoundError):  # The next answer says so too.
                self._jobs.repeat_end(job_id)
        small = [call for call, its in self._calls.items() if len(its) < JOBS_A_CALL]
        for call in small if len(small) >= MOST_SMALL_CALLS else ():
            ids += self._calls.pop(call)
            call.cancel()
        for start in range(0, len(ids), JOBS_A_CALL):
            page = ids[start : start + JOBS_A_CALL]
            call = self._rpc.start("AwaitJobs", pb.AwaitJobsRequest(ids=page))
            self._calls[call] = page
            call.add_done_callback(self._news.put)

    def _look_at(self, job_id: str, awaited: Any = None) -> None:
        try:
            if job_id in self._callbacks and (ending := self._jobs.look_at(job_id, awaited)):
                self._release(job_id, ending)
        except NoRoomYet:
            self._rest = FULL_REST
        except UnavailableError:
            raise
        except Exception:  # Whoever asks for the result meets it again.
            self._release(job_id, None)

    def _release(self, job_id: str, ending: Ending | None) -> None:
        with self._lock:
            callbacks = self._callbacks.pop(job_id)
        for on_end in callbacks:
            on_end(ending)

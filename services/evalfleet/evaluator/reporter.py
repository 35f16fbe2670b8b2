"""Tells a scheduler what became of each task."""

from typing import Any

from evalfleet.spec.errors import UnavailableError
from evalfleet.spec.report import Rejection, Report
from evalfleet.store import Task
from evalfleet.v1 import report_service_pb2 as pb
from evalfleet.v1.report_service_pb2_grpc import ReportServiceStub
from evalfleet.wire import reports
from evalfleet.wire.kept_streams import KeptStreams
from evalfleet.wire.schedulers import Schedulers
from evalfleet.wire.tls import Tls

CALL_TIMEOUT = 5.0
# After this the task goes back, in case other evaluators can reach a scheduler.
PATIENCE = 5.0


class _Stub:
    def __init__(self, channel: Any) -> None:
        stub = ReportServiceStub(channel)
        self.ping, self.report = stub.Ping, KeptStreams(stub.ReportTask, stub.ReportTasks)


class Reporter:
    """Raises AccessDeniedError if the token is refused.

    Attributes:
        connected: Whether the last call was answered. No task is claimed while it is false.
    """

    def __init__(self, addresses: str, token: str | None, tls: Tls | None) -> None:
        self._schedulers = Schedulers(addresses, _Stub, token, tls)
        self._options: dict[str, Any] = {
            "timeout": CALL_TIMEOUT,
            "metadata": self._schedulers.metadata,
        }
        self.connected = False

    def ensure_connected(self) -> None:
        """Raises UnavailableError if no scheduler answers."""
        if not self.connected:
            self._schedulers.call(lambda stub: stub.ping(pb.PingRequest(), **self._options), 0)
            self.connected = True

    def report(self, task: Task, ending: Report | Rejection) -> bool:
        """Gives whether it counted. Raises UnavailableError if no scheduler answers."""
        request = pb.ReportTaskRequest(
            job_id=task.job_id,
            attempt=task.attempt,
            start=task.episodes.start,
            stop=task.episodes.stop,
            software=ending.software,
        )
        if isinstance(ending, Rejection):
            request.rejection = ending.reason
        else:
            reports.encode_report(ending, request.report)
        try:
            answer = self._schedulers.call(
                lambda stub: stub.report(request, **self._options), PATIENCE
            )
        except UnavailableError:
            self.connected = False
            raise
        return bool(answer.committed)

    def close(self) -> None:
        self._schedulers.close()

"""What evaluators call."""

import re

from evalfleet.scheduler.call import Call
from evalfleet.scheduler.dispatcher import Dispatcher
from evalfleet.spec import checks
from evalfleet.spec.errors import JobNotFoundError
from evalfleet.spec.report import Rejection, Report, shortened
from evalfleet.spec.software import UNSTATED
from evalfleet.store import Store, Task
from evalfleet.v1 import report_service_pb2 as pb
from evalfleet.wire import reports, specs


class ReportService:
    def __init__(self, store: Store, dispatcher: Dispatcher) -> None:
        self._store = store
        self._dispatcher = dispatcher

    def Ping(self, request: pb.PingRequest, call: Call) -> pb.PingResponse:
        self._store.connection.command("PING")
        return pb.PingResponse()

    def ReportTask(self, request: pb.ReportTaskRequest, call: Call) -> pb.ReportTaskResponse:
        if not re.fullmatch(r"\d{1,19}-\d{1,19}", request.attempt):
            raise checks.invalid("attempt", "the id of a queue entry", request.attempt)
        task = Task(request.job_id, request.attempt, range(request.start, request.stop))
        ending = _ending(request)
        try:
            counted = self._dispatcher.report(self._store.jobs.get(task.job_id), task, ending)
        except JobNotFoundError:
            counted = False
        return pb.ReportTaskResponse(committed=counted)


def _ending(request: pb.ReportTaskRequest) -> Report | Rejection:
    if not re.fullmatch(r"([0-9a-f]{12}: .*)?", software := shortened(request.software), re.DOTALL):
        raise checks.invalid("software", "an id, a colon and what it stands for", software)
    match request.WhichOneof("ending"):
        case None:
            raise checks.invalid("ending", "a report or a rejection", None)
        case "rejection":
            reason = specs.earlier_release(request.rejection, "the pool's evaluator")
            return Rejection(shortened(str(reason or request.rejection)), software or UNSTATED)
    report = reports.decode_report(request.report, software)
    count = request.stop - request.start
    # Only an evaluator that states its software is of a release that hands back a task's rest.
    if len(report.outcomes) not in range(min(count, 1) if software else count, count + 1):
        raise checks.invalid("outcomes", f"the task's {count} episodes", len(report.outcomes))
    return report

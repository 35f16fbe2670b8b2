"""Finishes a batch whatever its episodes do to the worker."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

from evalfleet.spec.heartbeat import PREPARING
from evalfleet.spec.job import Batch
from evalfleet.spec.planning import split
from evalfleet.spec.report import Outcomes, Rejection, Report, shortened
from evalfleet.workers.worker import Worker, WorkerLost

log = logging.getLogger(__name__)

TRIES = 3


def finish(
    worker: Worker, batch: Batch, wanted: Callable[[], bool], job_id: str
) -> Report | Rejection:
    """When the worker is lost, its episode runs alone on the new one, and the rest after it.

    An episode fails once it has been the suspect `TRIES` times in a row. If the new worker has
    other software, the whole batch begins again.
    """
    deadline = time.monotonic() + batch.time_limit
    try:
        return worker.run(batch, wanted)
    except WorkerLost as error:
        first_loss: WorkerLost | None = error
    outcomes, seconds = Outcomes.blank(len(batch)), 0.0
    last, software = None, ""
    pending = [(range(len(batch)), 0)]
    failed_preparations = 0
    while last is None or pending:
        # If every episode failed, an empty part still tells which engine they failed on.
        part, tries = pending.pop() if pending else (range(0), 0)
        own = batch.part(part)
        if (
            part.start and part.stop == len(batch) and not (pending or tries)
        ):  # All before it have ended.
            if (left := deadline - time.monotonic()) <= 0:
                outcomes = outcomes.first(part.start)
                continue
            own = replace(own, time_limit=left)
        try:
            report: Report | Rejection | WorkerLost = first_loss or worker.run(own, wanted)
        except WorkerLost as error:
            report = error
        first_loss = None
        if worker.software != (software := software or worker.software):
            return finish(worker, batch, wanted, job_id)
        if isinstance(lost := report, WorkerLost):
            log.warning(
                "replacing a worker", extra={"job": job_id, "cause": lost.cause + lost.traceback}
            )
            if lost.episode == PREPARING or not part:
                if (failed_preparations := failed_preparations + 1) == TRIES + 1:
                    what = " or the job's code" if batch.setup.code else ""
                    reason = f"env: {batch.setup.env}{what} could not be built: {lost.cause}"
                    return Rejection(shortened(reason + lost.traceback))
                pending.append((part, tries))
                continue
            failed_preparations = 0
            place = lost.episode if lost.episode >= 0 else len(part) // 2
            # Halves, or a slow leak would end the earlier episodes at the same place again.
            others = [part[place + 1 :], *split(part[:place], 2)]
            pending += [(other, 0) for other in others if other]
            if lost.final:
                outcomes.fail(part[place], lost.cause + lost.traceback)
            elif tries + 1 == TRIES:
                outcomes.fail(
                    part[place], f"{lost.cause}, in each of {TRIES} tries{lost.traceback}"
                )
            else:
                pending.append((part[place : place + 1], tries + 1))
            continue
        assert not isinstance(report, WorkerLost)
        if isinstance(report, Rejection) or len(part) == len(batch):
            return report
        outcomes.place(part.start, report.outcomes)
        if len(report.outcomes) < len(part):
            outcomes = outcomes.first(part.start + len(report.outcomes))
        last, seconds, failed_preparations = report, seconds + report.seconds, 0
    return replace(last, outcomes=outcomes, seconds=seconds)

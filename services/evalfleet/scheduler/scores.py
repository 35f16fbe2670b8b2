"""Keeps each finished job's score with the version that it scored."""

from evalfleet.analysis.scores import score_of
from evalfleet.spec.errors import InvalidJobError, JobNotFoundError, ModelNotFoundError
from evalfleet.spec.models import Reference
from evalfleet.spec.tenants import tenant_of
from evalfleet.store import Store
from evalfleet.store.blobs import BlobLostError


def keep_scores(store: Store) -> None:
    """A job is listed as unscored in the step that finishes it, so no death loses a score."""
    for job_id in store.models().unscored_jobs():
        models = store.models(tenant_of(job_id))
        try:
            job = store.jobs.get(job_id)
            version = models.even_if_pruned(Reference.parse(job.model)).version
            progress = store.jobs.poll(job)
            result = store.jobs.result(job, progress)
            score = score_of(job, version, result, progress.status.create_time)
        except (JobNotFoundError, ModelNotFoundError, BlobLostError):
            score = None
        except InvalidJobError:
            continue  # A later release accepted it, and will score it.
        models.keep_score(job_id, score)

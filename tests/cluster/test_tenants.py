"""Teams from a Secret. The other tests of this release use its client token beside them."""

import itertools
import json

import pytest

import evalfleet as ef
from tests.cluster.release import TEAMS, soon


def test_teams_are_kept_apart_and_an_edit_of_their_secret_needs_no_restart(
    namespace, release, fleet, connect
):
    # No pod starts for this pool, so the job is still there to be seen.
    job = connect("for-vision").submit("CartPole-v1", ef.MLP(), [0] * 10, pool="nowhere")
    for other in (connect("for-robots"), fleet):
        assert job.id not in [one.id for one in other.jobs()]
        with pytest.raises(ef.JobNotFoundError):
            other.job(job.id)

    def schedulers():
        return {
            (pod["metadata"]["uid"], status["restartCount"])
            for pod in release.pods("scheduler")
            for status in pod["status"].get("containerStatuses", ())
        }

    before, tries = schedulers(), itertools.count()
    edited = TEAMS | {"vision": {"tokens": ["for-vision", "added"]}}
    patch = json.dumps({"stringData": {"tenants.json": json.dumps(edited)}})
    namespace.kubectl("patch", "secret", "teams", "--type=merge", f"--patch={patch}")

    def job_by_the_new_token():
        # Any change to a pod makes the kubelet update its volumes now, and not in a minute.
        note = f"example.com/try={next(tries)}"
        pods = release.pod_names("scheduler")
        namespace.kubectl("annotate", "--overwrite", "pods", *pods, note, check=False)
        try:
            return connect("added").job(job.id)
        except ef.AccessDeniedError:
            return None

    assert soon(job_by_the_new_token).id == job.id
    assert schedulers() <= before
    assert job.cancel()

import re
import subprocess

import numpy as np
import pytest

import evalfleet as ef
from tests.cluster.release import CONTEXT
from tests.cluster.slow_job import assert_same_bits
from tests.support.cluster import ROOT


def test_the_documented_backup_brings_back_what_redis_held(
    namespace, fleet, address, tls, tmp_path
):
    page = (ROOT / "docs/how-to/back-up-and-restore.md").read_text()
    page = page.replace("-n evalfleet", f"--context {CONTEXT} -n {namespace.name}")
    back_up, restore = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    row = np.random.default_rng(0).standard_normal(10)
    result = fleet.evaluate("CartPole-v1", ef.MLP(), row, episodes=8)

    fleet.publish("backed-up", ef.MLP(), row)
    subprocess.run(["sh", "-ec", back_up], cwd=tmp_path, stdin=subprocess.DEVNULL, check=True)
    later = fleet.submit("CartPole-v1", ef.MLP(), row)
    subprocess.run(["sh", "-ec", restore], cwd=tmp_path, stdin=subprocess.DEVNULL, check=True)

    assert_same_bits(fleet.evaluate("CartPole-v1", "backed-up@1", episodes=8), result)
    # Another client asks, because the one that submitted the job would submit it again.
    token = namespace.secret("evalfleet")["client-token"]
    with ef.connect(address, token=token, **tls) as other, pytest.raises(ef.JobNotFoundError):
        other.job(later.id).status()

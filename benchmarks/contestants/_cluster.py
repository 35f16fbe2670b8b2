"""A one-machine Ray cluster, for Ray itself and for EvoTorch's actors.

Its daemons take some processor time even while idle. For the closest comparison of two other
contestants, name only those with `--contestant`.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ray

from benchmarks.workloads import CORES


@contextmanager
def ray_cluster() -> Iterator[None]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # Without this file Ray asks the clouds' metadata servers where it is, even with its usage
        # statistics off.
        os.environ["HOME"] = folder
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        ray.init(
            address="local",
            num_cpus=CORES,
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        try:
            yield
        finally:
            ray.shutdown()

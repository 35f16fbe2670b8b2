"""A real S3 server on loopback: SeaweedFS."""

import contextlib
import json
import shutil
import socket
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.support.cluster import ROOT, Process
from tests.support.waiting import eventually

BUCKET, KEY, SECRET = "fleet", "test-key", "test-secret"


@contextlib.contextmanager
def s3_server(folder):
    """Gives its process, and the variables with which a client reaches it and nothing else."""
    program = shutil.which("weed") or shutil.which("weed", path=ROOT / ".tools/bin")
    if not program:
        pytest.skip("SeaweedFS is not installed: run `scripts/obtain weed seaweedfs`")
    user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    parts = ("master", "volume", "filer", "s3")
    ports = _free_ports([f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")])
    command = [
        *(program, "server", "-s3", "-s3.config=s3.json", "-dir=.", "-master.telemetry=false"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0"),
        *("-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=50"),
        "-volume.minFreeSpace=0",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    server = Process(command, folder / "s3.log", "start seaweed s3 api server").start(wait=False)
    try:
        server.wait_until_ready()
        eventually(lambda: _status(ports["filer.port"], "POST", f"/buckets/{BUCKET}/") == 201)
        eventually(lambda: _status(ports["s3.port"], "GET", "/status"))
        yield (
            server,
            {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
                "AWS_ACCESS_KEY_ID": KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET,
                "AWS_REGION": "us-east-1",
                "no_proxy": "127.0.0.1",
            },
        )
    finally:
        server.kill()  # Asked to stop, it takes 15 s.
        for port in ports.values():
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink()


def _free_ports(names):
    with contextlib.ExitStack() as held:  # All at once, so that they differ.
        probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        return {name: probe.getsockname()[1] for name, probe in zip(names, probes, strict=True)}


def _status(port, method, path):
    http = HTTPConnection("127.0.0.1", port, timeout=60)
    with contextlib.closing(http), contextlib.suppress(ConnectionError):
        http.request(method, path)
        return http.getresponse().status

"""A real nginx on loopback, in front of a cluster's schedulers."""

import contextlib
import os
import shutil

import pytest

from tests.support.cluster import Process, free_port

SETTINGS = """
daemon off;
master_process off;
user {user} {group};
pid {folder}/nginx.pid;
error_log stderr notice;
events {{}}
http {{
    access_log off;
    {temporary}
    server {{
        listen {address} http2;
        location / {{ grpc_pass grpc://{scheduler}; {more} }}
    }}
}}
"""


@contextlib.contextmanager
def nginx(cluster, more=""):
    """With its defaults, but for the directives in `more`."""
    if not (program := shutil.which("nginx")):
        pytest.skip("nginx is not on the PATH: `make test-all` obtains it")
    address, folder = f"127.0.0.1:{free_port()}", cluster.folder
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    (folder / "nginx.conf").write_text(
        SETTINGS.format(
            folder=folder,
            user=folder.owner(),
            group=folder.group(),
            temporary=" ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds),
            address=address,
            scheduler=cluster.schedulers[0].address,
            more=more,
        )
    )
    command = [os.path.realpath(program), "-e", "stderr", "-c", str(folder / "nginx.conf")]
    proxy = Process(command, folder / "nginx.log", "event method", address).start(wait=False)
    try:
        yield proxy.wait_until_ready()
    finally:
        proxy.kill()

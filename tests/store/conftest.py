import os
import secrets

import pytest

from tests.support.s3 import BUCKET, s3_server


@pytest.fixture(scope="session")
def s3_variables(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as (_, variables):
        yield variables


@pytest.fixture
def s3_url(s3_variables, monkeypatch):
    """A place of the test's own, which its processes reach with the server's credentials alone."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_variables.items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/{secrets.token_hex(4)}"


@pytest.fixture(params=["folder", "s3"])
def blobs_url(request, tmp_path):
    return request.getfixturevalue("s3_url") if request.param == "s3" else str(tmp_path / "blobs")

from dataclasses import dataclass
from pathlib import Path

import pytest
import trustme


@dataclass
class Papers:
    """An authority's file, and a certificate for 127.0.0.1 that it signed."""

    ca: Path
    cert: Path
    key: Path

    @classmethod
    def issue(cls, folder):
        papers = cls(folder / "ca.pem", folder / "cert.pem", folder / "key.pem")
        authority = trustme.CA()
        leaf = authority.issue_cert("127.0.0.1")
        authority.cert_pem.write_to_path(papers.ca)
        leaf.cert_chain_pems[0].write_to_path(papers.cert)
        leaf.private_key_pem.write_to_path(papers.key)
        return papers

    @property
    def flags(self):
        return "--tls-cert", self.cert, "--tls-key", self.key


@pytest.fixture(scope="session")
def ours(tmp_path_factory):
    return Papers.issue(tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="session")
def theirs(tmp_path_factory):
    return Papers.issue(tmp_path_factory.mktemp("theirs"))

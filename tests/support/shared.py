import pytest

from tests.support.cluster import ROOT


def shared_file(name):
    """Reference data that other programs computed. It is kept beside the repository."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is absent")
    return path

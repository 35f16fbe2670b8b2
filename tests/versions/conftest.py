import uuid

import pytest


@pytest.fixture
def name():
    """A model's name that no other test on a shared fleet has."""
    return f"model-{uuid.uuid4().hex}"

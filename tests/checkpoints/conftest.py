import uuid

import pytest


@pytest.fixture
def name():
    """A model's name that no other test has used on the shared fleets."""
    return f"agent-{uuid.uuid4().hex[:8]}"

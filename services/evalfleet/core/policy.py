"""What a job knows of a policy. The architectures are in `evalfleet.policies`."""


class Policy:
    """An architecture with its handling of observations and actions: plain, hashable data."""

"""What a job knows of a policy. The architectures are in `evalfleet.policies`."""

import hashlib
from collections.abc import Hashable

from evalfleet.spec import checks
from evalfleet.spec.code import Code


class Policy:
    """An architecture with its handling of observations and actions: plain, hashable data."""

    def learnt_bytes(self) -> bytes:
        """What training put in the policy itself, and not in its weights."""
        return b""

    def structure(self) -> Hashable:
        """All but what was learnt, which changes from job to job and is no cache's key."""
        return self

    def leaves(self) -> list["Policy"]:
        """The policies inside its wrappers and its team, or else itself."""
        return [self]

    def code(self) -> list[Code]:
        """What a leaf holds of the user's code."""
        return []

    def takes_weights(self) -> bool:
        return True

    def digest_with(self, weights_digest: str) -> str:
        """The name of all that was learnt, so that new statistics make a new name."""
        learnt = self.learnt_bytes()
        return (
            hashlib.sha256(weights_digest.encode() + learnt).hexdigest()
            if learnt
            else weights_digest
        )


def checked_policy(policy: object, field: str = "policy") -> Policy:
    if not isinstance(policy, Policy):
        raise checks.invalid(field, "a policy such as evalfleet.MLP()", policy)
    return policy

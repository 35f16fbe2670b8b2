"""The back end that is a service."""

from evalfleet.client.remote.backend import Remote

__all__ = ["Remote"]

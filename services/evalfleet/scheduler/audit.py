"""The log of changes and refusals. It is given names, and never a token or a request's content."""

import logging

log = logging.getLogger("evalfleet.audit")


def record(event: str, **facts: object) -> None:
    log.info(event, extra={"audit": True, **facts})


def keep_at_any_log_level() -> None:
    log.setLevel(logging.INFO)

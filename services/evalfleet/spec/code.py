"""A user's code, as a job carries it. Only workers open it."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from evalfleet.spec import checks, limits
from evalfleet.spec.errors import InvalidJobError


@dataclass(frozen=True)
class Library:
    """Python itself or a package, by the name that imports it. An unknown version is empty."""

    name: str
    version: str = ""


@dataclass(frozen=True)
class Code:
    """Bytes that are named by their digest, and the libraries that they were made with.

    `data` is empty between a client and an evaluator, where the bytes travel on their own.
    """

    digest: str
    libraries: tuple[Library, ...] = ()
    data: bytes = field(default=b"", compare=False, repr=False)

    @classmethod
    def of(cls, field: str, data: bytes, libraries: Iterable[Library]) -> Self:
        if len(data) > limits.CODE_BYTES:
            raise checks.invalid(field, f"at most {limits.CODE_BYTES:,} bytes of code", len(data))
        return cls(hashlib.sha256(data).hexdigest(), tuple(libraries), data)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[0-9a-f]{64}", self.digest):
            raise checks.invalid("code.digest", "64 hexadecimal digits", self.digest)


def checked_code(field: str, code: object) -> Code:
    if not isinstance(code, Code):
        raise checks.invalid(field, "code", code)
    return code


def not_allowed(who: str) -> InvalidJobError:
    return InvalidJobError(
        f"the job carries code (a policy, an environment or env_modules), and {who} was started "
        "without --allow-code. The scheduler and the pool's evaluators all need that flag"
    )

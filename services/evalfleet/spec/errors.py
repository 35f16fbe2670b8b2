"""Everything evalfleet raises on purpose."""


class EvalfleetError(Exception):
    """The base of every evalfleet error."""


class InvalidJobError(EvalfleetError, ValueError):
    """The job cannot run as given. It is never retried."""


class ConfigurationError(EvalfleetError, ValueError):
    """A fleet, a connection or a service was set up in a way that cannot work."""


class CheckpointError(EvalfleetError, ValueError):
    """A model file is damaged, unsafe, or holds what no policy here can represent."""


class JobCancelledError(EvalfleetError):
    """The job was cancelled before it finished."""


class DeadlineExceededError(EvalfleetError):
    """The job's `deadline` passed before it finished."""


class JobNotFoundError(EvalfleetError):
    """No such job: the id is wrong, the job has expired, or Redis lost it."""


class ResultTimeoutError(EvalfleetError, TimeoutError):
    """The job has not finished yet. It goes on, and can be waited for again."""


class FleetFullError(EvalfleetError):
    """The fleet has no room for another job now."""


class UnavailableError(EvalfleetError):
    """A scheduler or Redis could not be reached."""


class AccessDeniedError(EvalfleetError):
    """The token is missing, wrong, or meant for another role."""


class WeightsExpiredError(InvalidJobError):
    """A job named uploaded weights that are no longer stored."""


class CodeExpiredError(InvalidJobError):
    """A job named code that is not stored. The message has each digest."""

    OPENING = "code: none is stored"


class ModelNotFoundError(InvalidJobError):
    """No such model or version: it was deleted, or never published."""

    OPENING = "there is no model"  # tells it from a missing job, whose status code it shares


class EarlierReleaseError(InvalidJobError):
    """The scheduler is of a release that does not know one of the job's fields."""


def how_to_install(extra: str) -> str:
    return f'In a clone of evalfleet: pip install ".[{extra}]"'


class Unsupported(Exception):
    """A fast engine cannot run this job, for the reason in the message. Users never meet it."""


class PlayAgain(Exception):
    """A short cut proved unsafe, and is given up. The batch must be played again without it."""


def describe(error: BaseException) -> str:
    """The error, and the line that raised it."""
    text, frame = f"{type(error).__name__}: {error}", error.__traceback__
    if frame is None:
        return text
    while frame.tb_next:
        frame = frame.tb_next
    code = frame.tb_frame.f_code
    return f"{text[:800]} (in {code.co_name}, {code.co_filename}:{frame.tb_lineno})"

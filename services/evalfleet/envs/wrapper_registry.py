"""The wrappers of libraries and of operators that a job may name. Loads no Gymnasium."""

from collections.abc import Callable
from typing import Any, TypeVar

from evalfleet.spec import checks
from evalfleet.spec.errors import ConfigurationError, InvalidJobError

Factory = TypeVar("Factory", bound=Callable[..., Any])

# All of Gymnasium's that take plain arguments, and open no file and no window.
GYMNASIUM = (
    *("AddRenderObservation", "AddWhiteNoise", "AtariPreprocessing", "Autoreset", "ClipAction"),
    *("ClipReward", "DelayObservation", "DiscretizeAction", "DiscretizeObservation"),
    *("DtypeObservation", "FilterObservation", "FlattenObservation", "FrameStackObservation"),
    *("GrayscaleObservation", "MaxAndSkipObservation", "NormalizeObservation", "NormalizeReward"),
    *("ObstructView", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"),
    *("RenderCollection", "RepeatAction", "RescaleAction", "RescaleObservation"),
    *("ReshapeObservation", "ResizeObservation", "StickyAction", "TimeAwareObservation"),
    "TimeLimit",
)
MINIGRID = (
    *("FlatObsWrapper", "FullyObsWrapper", "ImgObsWrapper", "OneHotPartialObsWrapper"),
    *("RGBImgObsWrapper", "RGBImgPartialObsWrapper"),
)
REGISTERED: dict[str, Callable[..., Any]] = {}


def register_wrapper(name: str) -> Callable[[Factory], Factory]:
    """Decorates a class or a function `(env, **arguments)`, so that `wrappers=` can name it.

    It belongs in a module that is named in `env_modules` or `--env-module`.
    """
    try:
        checks.text("name", name)
    except InvalidJobError as error:
        raise ConfigurationError(str(error)) from None

    def register(factory: Factory) -> Factory:
        REGISTERED[name] = factory
        return factory

    return register

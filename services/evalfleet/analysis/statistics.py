"""What a sample of episodes says of a policy. Nothing is resampled, so nothing is random."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.result import Result

Sample = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class Summary:
    """One value an episode, summed up.

    Attributes:
        std: The sample deviation, with `episodes - 1` as divisor; 0 for one episode.
        iqm: The interquartile mean: the mean without the lowest and the highest quarter.
        mean_low, mean_high: Student's interval, or Wilson's where every value is 0 or 1.
        iqm_low, iqm_high: Yuen's interval for a trimmed mean.
    """

    episodes: int = 0
    mean: float = 0.0
    std: float = 0.0
    iqm: float = 0.0
    mean_low: float = 0.0
    mean_high: float = 0.0
    iqm_low: float = 0.0
    iqm_high: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Two policies on the same seeds.

    Attributes:
        difference: The mean of `a - b`, seed by seed. `low` and `high` are its interval.
        p_value: Two-sided, of the paired t-test.
        wins, ties, losses: The seeds on which `a` scored more than `b`, the same, and less.
    """

    a: Summary
    b: Summary
    difference: float
    low: float
    high: float
    p_value: float
    wins: int
    ties: int
    losses: int

    @property
    def significant(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.low > 0 or self.high < 0


def summarize(values: ArrayLike, confidence: float = 0.95) -> Summary:
    """Sum up `(episodes,)` or `(1, episodes)` values. One episode has infinite intervals.

    Raises:
        InvalidJobError: There is no value, or one is not finite, as after a failed episode.
    """
    sample, confidence = _sample("values", values), _confidence(confidence)
    count = len(sample)
    mean, std = _moments(sample)
    if count > 1 and ((sample == 0) | (sample == 1)).all():
        # Student's interval would call ten wins of ten a certainty.
        mean_low, mean_high = _wilson(mean, count, confidence)
    else:
        mean_low, mean_high = _student(mean, std / math.sqrt(count), count - 1, confidence)

    kept = np.sort(sample)[count // 4 : count - count // 4]
    iqm, freedom = _moments(kept)[0], len(kept) - 1
    winsorized_std = _moments(sample.clip(kept[0], kept[-1]))[1]
    error = winsorized_std * math.sqrt((count - 1) / max(len(kept) * freedom, 1))
    iqm_low, iqm_high = _student(iqm, error, freedom, confidence)
    return Summary(
        episodes=count,
        mean=mean,
        std=std,
        iqm=iqm,
        mean_low=mean_low,
        mean_high=mean_high,
        iqm_low=iqm_low,
        iqm_high=iqm_high,
    )


def compare(a: Result, b: Result, confidence: float = 0.95) -> Comparison:
    """Compare two results of one candidate each, seed by seed.

    Raises:
        InvalidJobError: Their seeds differ, an episode failed, or one has several candidates.
    """
    for field, result in (("a", a), ("b", b)):
        if not isinstance(result, Result):
            raise checks.invalid(field, "a Result", result)
    first, second = _sample("a.returns", a.returns), _sample("b.returns", b.returns)
    _check_paired(a.seeds[0], b.seeds[0])
    differences, freedom = first - second, len(first) - 1
    mean, std = _moments(differences)
    error = std / math.sqrt(len(differences))
    low, high = _student(mean, error, freedom, _confidence(confidence))
    t = abs(mean) / error if error else math.inf
    return Comparison(
        a=summarize(first, confidence),
        b=summarize(second, confidence),
        difference=mean,
        low=low,
        high=high,
        p_value=_two_tails(t, freedom) if freedom and mean else 1.0,
        wins=int((differences > 0).sum()),
        ties=int((differences == 0).sum()),
        losses=int((differences < 0).sum()),
    )


def _sample(field: str, values: ArrayLike) -> Sample:
    try:
        array = np.asarray(values)
    except ValueError:
        raise checks.invalid(field, "one number an episode", values) from None
    if array.dtype.kind not in "biuf":
        raise checks.invalid(field, "one number an episode", values)
    if not array.size or array.shape not in ((array.size,), (1, array.size)):
        raise checks.invalid(field, "one candidate's episodes, shape (episodes,)", array.shape)
    sample = array.astype(np.float64).ravel()
    if not (finite := np.isfinite(sample)).all():
        first = int(finite.argmin())
        raise checks.invalid(f"{field}[{first}]", "a finite number", float(sample[first]))
    return sample


def _confidence(confidence: object) -> float:
    return checks.number("confidence", confidence, 0.5, 0.999999)


def _check_paired(a: NDArray[np.int64], b: NDArray[np.int64]) -> None:
    if len(a) != len(b):
        difference = f"{len(a)} episodes in a and {len(b)} in b"
    elif (a != b).any():
        first = int((a != b).argmax())
        difference = f"{a[first]} in a and {b[first]} in b for episode {first}"
    else:
        return
    raise InvalidJobError(f"seeds: expected the same in both results, got {difference}")


def _moments(sample: Sample) -> tuple[float, float]:
    """The mean, added in order as a result's fitness is, and the deviation."""
    with np.errstate(over="ignore", invalid="ignore"):
        mean = float(np.cumsum(sample)[-1]) / len(sample)
        return mean, float((sample - sample[0]).std(ddof=1)) if len(sample) > 1 else 0.0


def _student(centre: float, error: float, freedom: int, confidence: float) -> tuple[float, float]:
    margin = _critical_t(freedom, confidence) * error if freedom else math.inf
    return centre - margin, centre + margin


def _wilson(rate: float, count: int, confidence: float) -> tuple[float, float]:
    pull = NormalDist().inv_cdf((1 + confidence) / 2) ** 2 / count
    centre = (rate + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * (rate * (1 - rate) + pull / 4)) / (1 + pull)
    return 0.0 if rate == 0 else centre - margin, 1.0 if rate == 1 else centre + margin


def _critical_t(freedom: int, confidence: float) -> float:
    from scipy.special import stdtrit  # Here, so that `import evalfleet` stays quick.

    return -float(stdtrit(freedom, (1 - confidence) / 2))


def _two_tails(t: float, freedom: int) -> float:
    """The chance that Student's t lies further from zero than `t`."""
    from scipy.special import stdtr

    return 2 * float(stdtr(freedom, -t))

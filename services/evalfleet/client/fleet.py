"""The client."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, Self, Unpack

from evalfleet.analysis.racing import Race
from evalfleet.client import racing
from evalfleet.client import weights as given
from evalfleet.client.backend import Backend
from evalfleet.client.job import Job
from evalfleet.client.models import Models
from evalfleet.policies import MLP
from evalfleet.populations.population import end_to_end
from evalfleet.spec import checks, limits, models, plain_json
from evalfleet.spec.atari import Atari
from evalfleet.spec.errors import EvalfleetError, InvalidJobError
from evalfleet.spec.job import check_size
from evalfleet.spec.options import JobSpec, Options
from evalfleet.spec.policy import Policy, checked_policy
from evalfleet.spec.result import Result
from evalfleet.spec.samples import Samples
from evalfleet.spec.status import FleetStatus, JobStatus
from evalfleet.spec.weights import Matrix

DEFAULT_ADDRESS = "127.0.0.1:50051"
_IN_ANOTHER_PROCESS = (
    "Call local() in the process that needs a fleet, or share one: run `evalfleet up`, and call "
    "connect() in each process"
)


class Fleet:
    """Scores policies. Get one from `local()` or `connect()`. Threads may share it.

    Wherever a method takes a policy and weights, `"name@3"` or `"name@latest"` may stand for both.

    A fleet from `connect()` works in a forked child too. One from `local()` raises there.

    Attributes:
        models: The versions that have been published, and their scores.
    """

    def __init__(self, backend: Backend) -> None:
        self._open_backend: Backend | None = backend
        self.models = Models(lambda: self._backend().registry)

    def evaluate(
        self,
        env: str,
        policy: Policy | str,
        weights: Any = None,
        *,
        progress: bool | None = None,
        **options: Unpack[Options],
    ) -> Result:
        """Score each row of `weights`, `(candidates, n)` or `(n,)`. Ctrl-C cancels the job.

        This is `submit(...).result(progress=progress)`, and raises what they do.
        """
        return self._submit_and_linger(env, policy, weights, options).result(progress=progress)

    def submit(
        self, env: str, policy: Policy | str, weights: Any = None, **options: Unpack[Options]
    ) -> Job:
        """Start a job on a copy of `weights`, and return without waiting for it.

        Raises:
            InvalidJobError: An argument is wrong. What only the environment can tell, such as
                the length of a row, is raised by `Job.result`.
            FleetFullError: There is no room for the job now.
        """
        return Job(self._backend().submit(*_request(env, policy, weights, options)), self._backend)

    def collect(
        self,
        env: str,
        policy: Policy | str,
        weights: Any = None,
        *,
        progress: bool | None = None,
        **options: Unpack[Options],
    ) -> Samples:
        """The transitions of one row: exactly `steps` of them, or those of whole episodes.

        It raises what `evaluate` does.
        """
        job = self._submit_and_linger(env, policy, weights, options, collect=True)
        samples = job.result(progress=progress).samples
        assert samples is not None
        return samples

    def race(
        self,
        env: str,
        policy: Policy | str,
        weights: Any = None,
        *,
        best: int,
        confidence: float = 0.99,
        progress: bool | None = None,
        **options: Unpack[Options],
    ) -> Race:
        """Find the `best` candidates on `episodes` or `seeds`, sparing those that have lost.

        A candidate is dropped once it is `confidence` sure that its mean will not reach the
        leaders'. It raises what `evaluate` does.
        """

        def evaluate(env: str, policy: Policy | str, rows: Any, **own: Unpack[Options]) -> Result:
            return self._submit_and_linger(env, policy, rows, own)._round_result(progress)

        return racing.race(evaluate, env, policy, weights, best, confidence, options)

    def publish(
        self,
        name: str,
        policy: Policy | str,
        weights: Any = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        keep_last: int | None = None,
    ) -> int:
        """Store a policy and one row of weights as the next version of `name`. Gives its number.

        Args:
            metadata: Plain data to keep with it, such as `{"step": 1000}`.
            keep_last: If given, all but this many of the newest versions are then deleted.
        """
        name = models.checked_name(name)
        policy, weights = self._resolved(policy, weights)
        row = given.matrix(policy, weights)
        models.check_one_row(row.shape)
        metadata_json = plain_json.to_json("metadata", {} if metadata is None else metadata)
        if keep_last is not None:
            checks.integer("keep_last", keep_last, 1, models.MOST_VERSIONS)
        number = self._backend().registry.publish(name, policy, row, metadata_json)
        if keep_last:
            self.models.prune(name, keep_last=keep_last)
        return number

    def num_params(
        self,
        env: str,
        policy: Policy | str,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        atari: Atari | None = None,
        pool: str | None = None,
    ) -> int:
        """The length of a row of weights. A worker builds the environment to learn it."""
        options = Options(env_kwargs=env_kwargs, atari=atari, pool=pool, priority="high")
        spec = JobSpec.from_options(env, self._resolved(policy, None)[0], options)
        job = Job(self._backend().submit(spec, None), self._backend)
        return job._finish(timeout=None, progress=False)[0].num_params

    def job(self, job_id: str) -> Job:
        """A job by its id, whichever process submitted it. Raises JobNotFoundError."""
        if not isinstance(job_id, str) or not job_id.isprintable():
            raise checks.invalid("job_id", "a job's id", job_id)
        return Job(self._backend().get_job(job_id).id, self._backend)

    def jobs(self, limit: int = 100) -> list[JobStatus]:
        """Unfinished jobs and then finished ones, the newest of each first."""
        return self._backend().jobs(checks.integer("limit", limit, 1, limits.LISTED_JOBS))

    def status(self) -> FleetStatus:
        """The live evaluators, and each pool's backlog."""
        return self._backend().status()

    def close(self) -> None:
        """An embedded fleet cancels its jobs and stops its workers. A service's jobs go on."""
        backend, self._open_backend = self._open_backend, None
        if backend and _is_usable_here(backend):
            backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a fleet cannot be pickled, nor can its jobs. {_IN_ANOTHER_PROCESS}")

    def _resolved(self, policy: Policy | str, weights: Any) -> tuple[Policy, Any]:
        """A version's policy and weights, if the arguments name one."""
        if isinstance(policy, str) and weights is None:
            model = self.models.fetch(policy)
            return model.policy, model.weights
        return checked_policy(policy), weights

    def _submit_to_wait(
        self, env: str, policy: Policy | str, weights: Any, options: Options, collect: bool = False
    ) -> Job:
        request = _request(env, policy, weights, _ending_by_itself(options), collect)
        return Job(self._backend().submit(*request), self._backend)

    def _submit_and_linger(
        self, env: str, policy: Policy | str, weights: Any, options: Options, collect: bool = False
    ) -> Job:
        """As `_submit_to_wait`, but it may block for a moment, to save a call."""
        request = _request(env, policy, weights, _ending_by_itself(options), collect)
        job_id, ending = self._backend().submit_and_linger(*request)
        return Job(job_id, self._backend, ending)

    def _backend(self) -> Backend:
        if self._open_backend is None:
            raise EvalfleetError("the fleet is closed")
        if not _is_usable_here(self._open_backend):
            raise EvalfleetError(
                f"this fleet's workers belong to process {self._open_backend.owner_pid}, which "
                f"called local(), and a forked child cannot use them. {_IN_ANOTHER_PROCESS}"
            )
        return self._open_backend


def _is_usable_here(backend: Backend) -> bool:
    return backend.owner_pid in (None, os.getpid())


def _request(
    env: str, policy: Policy | str, weights: Any, options: Options, collect: bool = False
) -> tuple[JobSpec, Matrix | models.Reference | None]:
    is_version = isinstance(policy, str) and weights is None
    # A version's own policy replaces this one when the job is accepted.
    spec = JobSpec.from_options(env, MLP() if is_version else checked_policy(policy), options)
    spec = replace(spec, collect=True) if collect else spec
    source: Matrix | models.Reference | None
    if is_version:
        source = models.Reference.parse(policy)
    elif populations := given.populations(spec.policy, weights):
        lineages, source = end_to_end(populations)
        spec = replace(spec, lineages=lineages)
        check_size(spec, len(lineages[0]))
    else:
        source = given.matrix(spec.policy, weights, partial(check_size, spec))
    return spec, source


def _ending_by_itself(options: Options) -> Options:
    if options.get("until_stopped"):
        raise InvalidJobError("until_stopped: expected it in submit, whose job can be stopped")
    return options


def local(
    workers: int | None = None,
    env_modules: Sequence[str] = (),
    *,
    worker_memory: int | None = None,
    stall_timeout: float | None = None,
    device: str = "cpu",
) -> Fleet:
    """A fleet on this machine, with no server.

    Args:
        workers: The default is the CPU quota. 0 runs episodes in this process, where a breakpoint
            in an environment works, and a crash or a hang is this process's own.
        env_modules: Modules that each worker imports, to register your own environments
            and torch modules.
        worker_memory: The bytes that a worker may keep resident before it is replaced.
        stall_timeout: The seconds without a step after which a worker counts as hung.
        device: Where policies run: `"cpu"`, `"cuda"` for every GPU, or some as in `"cuda:0,2"`.

    Raises:
        ConfigurationError: A setting makes no sense, a module cannot be imported, or the
            device cannot be used.
    """
    from evalfleet.client.embedded import Embedded
    from evalfleet.workers import WorkerConfig

    config = WorkerConfig.of(workers, env_modules, worker_memory, stall_timeout, device)
    return Fleet(Embedded(config))


def connect(
    address: str = DEFAULT_ADDRESS,
    *,
    token: str | None = None,
    tls: bool = False,
    tls_ca: str | os.PathLike[str] | None = None,
    tls_cert: str | os.PathLike[str] | None = None,
    tls_key: str | os.PathLike[str] | None = None,
    patience: float = 300.0,
) -> Fleet:
    """A fleet behind one or more schedulers. Nothing is sent before the first call.

    Args:
        address: `HOST:PORT`, or several with commas between them.
        token: The client token. The default is the variable `EVALFLEET_TOKEN`.
        tls: Whether to use TLS. Any of the three files turns it on.
        tls_ca: The authority that signed the schedulers' certificate, if it is not a public one.
        tls_cert: This client's certificate, for mutual TLS.
        tls_key: Its private key.
        patience: The seconds of outage that a call rides out before it raises UnavailableError.
    """
    from evalfleet.client.remote import Remote
    from evalfleet.wire.tls import Tls

    secure = Tls.if_any(tls_ca, tls_cert, tls_key, forced=tls)
    token = token or os.environ.get("EVALFLEET_TOKEN") or None
    return Fleet(Remote(address, token, secure, checks.number("patience", patience, low=0)))

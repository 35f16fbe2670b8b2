"""The client."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn, Self, Unpack

from evalfleet.analysis.racing import Race
from evalfleet.client import racing
from evalfleet.client import weights as given
from evalfleet.client.backend import Backend
from evalfleet.client.job import Job, warn
from evalfleet.client.models import Models
from evalfleet.client.request import AnyPolicy, Call, Env, as_agent
from evalfleet.policies import MLP
from evalfleet.policies.own import checked_data
from evalfleet.spec import checks, limits, models, plain_json, spaces
from evalfleet.spec.accounts import HistoryQuery, JobSummary, Usage, checked_time
from evalfleet.spec.agent import TrainedAgent
from evalfleet.spec.atari import Atari
from evalfleet.spec.environment import Wrappers
from evalfleet.spec.errors import EvalfleetError, InvalidJobError
from evalfleet.spec.options import Options
from evalfleet.spec.result import Result
from evalfleet.spec.samples import Samples
from evalfleet.spec.spaces import Spaces
from evalfleet.spec.status import FleetStatus, JobStatus

DEFAULT_ADDRESS = "127.0.0.1:50051"
_IN_ANOTHER_PROCESS = (
    "Call local() in the process that needs a fleet, or share one: run `evalfleet up`, and call "
    "connect() in each process"
)

_OPTIONS_STAY_BEHIND = (
    "a version is scored with the job's options alone, so give each job this agent's {}, as in "
    'fleet.evaluate(agent.env, "name@1", **agent.options)'
)


class Fleet:
    """Scores policies. Get one from `local()` or `connect()`. Threads may share it.

    `env` is a Gymnasium id, or a class or a function that builds an environment.

    `policy` is a network such as `MLP`, `Custom` or `Compiled`, with a row of `weights` for each
    candidate. These need no weights:

    - A function from an observation to an action, an object with `predict()`, or a torch module.
      A list of them has one for each candidate.
    - What `load` gives, or the path of a file that it reads.
    - A published version, as `"name@3"` or `"name@latest"`.

    A fleet from `connect()` works in a forked child too. One from `local()` raises there.

    Attributes:
        models: The versions that have been published, and their scores.
    """

    def __init__(self, backend: Backend) -> None:
        self._open_backend: Backend | None = backend
        self.models = Models(lambda: self._backend().registry)

    def evaluate(
        self,
        env: Env,
        policy: AnyPolicy,
        weights: Any = None,
        *,
        progress: bool | None = None,
        **options: Unpack[Options],
    ) -> Result:
        """Score each candidate. `weights` is `(candidates, n)` or `(n,)`. Ctrl-C cancels the job.

        This is `submit(...).result(progress=progress)`, and raises what they do.
        """
        return self._submit_and_linger(self._call(env, policy, weights, options)).result(
            progress=progress
        )

    def submit(
        self, env: Env, policy: AnyPolicy, weights: Any = None, **options: Unpack[Options]
    ) -> Job:
        """Start a job on a copy of the policy and `weights`, and return without waiting for it.

        Raises:
            InvalidJobError: An argument is wrong. What only the environment can tell, such as
                the length of a row, is raised by `Job.result`.
            FleetFullError: There is no room for the job now.
        """
        request = self._call(env, policy, weights, options).request()
        return Job(self._backend().submit(*request), self._backend)

    def collect(
        self,
        env: Env,
        policy: AnyPolicy,
        weights: Any = None,
        *,
        progress: bool | None = None,
        **options: Unpack[Options],
    ) -> Samples:
        """The transitions of one row: exactly `steps` of them, or those of whole episodes.

        It raises what `evaluate` does.
        """
        job = self._submit_and_linger(self._call(env, policy, weights, options), collect=True)
        samples = job.result(progress=progress).samples
        assert samples is not None
        return samples

    def race(
        self,
        env: Env,
        policy: AnyPolicy,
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

        def evaluate(call: Call) -> Result:
            return self._submit_and_linger(call)._round_result(progress)

        return racing.race(evaluate, self._call(env, policy, weights, options), best, confidence)

    def publish(
        self,
        name: str,
        policy: AnyPolicy,
        weights: Any = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        keep_last: int | None = None,
    ) -> int:
        """Store a policy and one row of weights as the next version of `name`. Gives its number.

        Args:
            metadata: Plain data to keep with it, such as `{"step": 1000}`. A loaded agent brings
                its own.
            keep_last: If given, all but this many of the newest versions are then dropped. Their
                scores stay in the learning curve.
        """
        name = models.checked_name(name)
        if isinstance(agent := as_agent(policy), TrainedAgent):
            policy, weights = agent.policy, agent.weights if weights is None else weights
            metadata = agent.metadata if metadata is None else metadata
            if agent.options:
                warn([_OPTIONS_STAY_BEHIND.format(", ".join(agent.options))])
        elif isinstance(policy, str) and weights is None:
            model = self.models.fetch(policy)
            policy, weights = model.policy, model.weights
        policy = checked_data(policy, "a published version")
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
        env: Env,
        policy: AnyPolicy,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        atari: Atari | None = None,
        wrappers: Wrappers | None = None,
        pool: str | None = None,
    ) -> int:
        """The length of a row of weights. A worker builds the environment to learn it."""
        if isinstance(policy := as_agent(policy), str):
            policy = self.models.fetch(policy).policy
        options = Options(env_kwargs=env_kwargs, atari=atari, wrappers=wrappers, pool=pool)
        return self._dry_run(env, policy, options).num_params

    def spaces(
        self,
        env: Env,
        *,
        env_kwargs: Mapping[str, Any] | None = None,
        atari: Atari | None = None,
        wrappers: Wrappers | None = None,
        pool: str | None = None,
    ) -> Spaces:
        """The spaces of an environment that only the workers need have. One of them builds it."""
        options = Options(env_kwargs=env_kwargs, atari=atari, wrappers=wrappers, pool=pool)
        if not (text := self._dry_run(env, MLP(), options, spaces_only=True).spaces_json):
            raise EvalfleetError("the service gave no spaces: it runs an earlier release")
        return spaces.from_json(text)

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

    def usage(self, since: datetime | None = None, until: datetime | None = None) -> list[Usage]:
        """What a service has run for your tenant, or for each if the token is an operator's.

        By default the period ends now, and is 30 days long. A time with no zone is local time.
        """
        return self._backend().usage(checked_time("since", since), checked_time("until", until))

    def history(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        env: str = "",
        model: str = "",
        state: str = "",
        who: str = "",
        tenant: str = "",
        limit: int = 100,
    ) -> list[JobSummary]:
        """A service's finished jobs, the last first, for 30 days after they have expired.

        Each argument that is given narrows the list. The times are those at which jobs finished.
        `model` is a name or one version. Only an operator's token can name another `tenant`.
        """
        texts = {"env": env, "model": model, "state": state, "who": who, "tenant": tenant}
        query = HistoryQuery(
            since=checked_time("since", since),
            until=checked_time("until", until),
            limit=checks.integer("limit", limit, 1, limits.LISTED_SUMMARIES),
            **{name: checks.text(name, text) for name, text in texts.items() if text != ""},
        )
        return self._backend().history(query)

    def close(self) -> None:
        """One from `local()` cancels its jobs and stops its workers. A service's jobs go on."""
        backend, self._open_backend = self._open_backend, None
        if backend and _is_usable_here(backend):
            backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a fleet cannot be pickled, nor can its jobs. {_IN_ANOTHER_PROCESS}")

    def _call(self, env: Env, policy: AnyPolicy, weights: Any, options: Options) -> Call:
        return Call.of(env, policy, weights, options, self._backend())

    def _dry_run(self, env: Env, policy: AnyPolicy, chosen: Options, **more: Any) -> JobStatus:
        options: Any = {name: value for name, value in chosen.items() if value is not None}
        spec = self._call(env, policy, None, options | {"priority": "high"}).spec(**more)
        job = Job(self._backend().submit(spec, None), self._backend)
        return job._finish(timeout=None, progress=False)[0]

    def _submit_to_wait(self, call: Call, collect: bool = False) -> Job:
        _check_ends_by_itself(call.options)
        return Job(self._backend().submit(*call.request(collect)), self._backend)

    def _submit_and_linger(self, call: Call, collect: bool = False) -> Job:
        """As `_submit_to_wait`, but it may block for a moment, to save a call."""
        _check_ends_by_itself(call.options)
        job_id, ending = self._backend().submit_and_linger(*call.request(collect))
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


def _check_ends_by_itself(options: Options) -> None:
    if options.get("until_stopped"):
        raise InvalidJobError("until_stopped: expected it in submit, whose job can be stopped")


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
    env_modules: Sequence[str] = (),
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
        env_modules: Modules of yours that each job sends, as their files are at that moment, and
            that its workers import. A module in a package brings the whole package. The service
            needs `--allow-code`.
    """
    from evalfleet.client.remote import Remote
    from evalfleet.wire.tls import Tls

    secure = Tls.if_any(tls_ca, tls_cert, tls_key, forced=tls)
    token = token or os.environ.get("EVALFLEET_TOKEN") or None
    patience = checks.number("patience", patience, low=0)
    return Fleet(Remote(address, token, secure, patience, env_modules))

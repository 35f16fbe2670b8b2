"""Calls by name, repeated until a scheduler answers."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

from evalfleet.spec.errors import WeightsExpiredError
from evalfleet.spec.weights import Matrix
from evalfleet.v1 import evaluation_service_pb2 as pb
from evalfleet.v1.account_service_pb2_grpc import AccountServiceStub
from evalfleet.v1.evaluation_service_pb2_grpc import EvaluationServiceStub
from evalfleet.v1.model_service_pb2_grpc import ModelServiceStub
from evalfleet.wire import records
from evalfleet.wire.kept_streams import KeptStreams
from evalfleet.wire.schedulers import Schedulers
from evalfleet.wire.tls import Tls

CALL_TIMEOUT = 60.0
MESSAGE_BYTES = 2_048_000
MOST_UPLOADS = 3  # Of the same weights or code, which an outage may outlast or a failover lose
UPLOAD_LIFETIME = 10.0  # Only until the call that is made next holds the weights.
LINGERING = "SubmitJob, from a caller that waits"


class RpcClient:
    def __init__(self, address: str, token: str | None, tls: Tls | None, patience: float) -> None:
        self._connect = functools.partial(Schedulers, address, _methods, token, tls)
        self._by_process = {os.getpid(): self._connect()}
        self.patience = patience

    @property
    def schedulers(self) -> Schedulers[dict[str, Any]]:
        """A forked child opens channels of its own, and leaves its parent's alone."""
        pid = os.getpid()
        return self._by_process.get(pid) or self._by_process.setdefault(pid, self._connect())

    def unary(self, method: str, request: object) -> Any:
        options = {"timeout": CALL_TIMEOUT, "metadata": self.schedulers.metadata}
        return self.schedulers.call(lambda rpcs: rpcs[method](request, **options), self.patience)

    def start(self, method: str, request: object) -> Any:
        """One try, as a future."""
        return self.schedulers.current[method].future(
            request, timeout=CALL_TIMEOUT, metadata=self.schedulers.metadata
        )

    def stream(self, method: str, request: object) -> list[Any]:
        """All of a stream's responses. One that breaks off is begun again."""
        metadata = self.schedulers.metadata
        return self.schedulers.call(
            lambda rpcs: list(rpcs[method](request, metadata=metadata)), self.patience
        )

    def unary_with_weights(self, method: str, request: Any, weights: Matrix) -> Any:
        """Put the weights in `request.weights`, by way of an upload if they are large."""
        if weights.nbytes <= MESSAGE_BYTES:
            request.weights.candidates, request.weights.packed = len(weights), weights.tobytes()
        else:
            request.weights.digest = request.weights.digest or self._upload(weights)
            for _ in range(MOST_UPLOADS - 1):
                with contextlib.suppress(WeightsExpiredError):
                    return self.unary(method, request)
                self._upload(weights)
        return self.unary(method, request)

    def upload_code(self, data: bytes) -> None:
        def pieces() -> Iterator[pb.UploadCodeRequest]:
            for start in range(0, len(data), MESSAGE_BYTES):
                yield pb.UploadCodeRequest(data=data[start : start + MESSAGE_BYTES])

        metadata = self.schedulers.metadata
        self.schedulers.call(
            lambda rpcs: rpcs["UploadCode"](pieces(), metadata=metadata), self.patience
        )

    def _upload(self, weights: Matrix) -> str:
        data, metadata = memoryview(weights.data).cast("B"), self.schedulers.metadata

        def pieces() -> Iterator[pb.UploadWeightsRequest]:
            first = pb.UploadWeightsRequest(candidates=len(weights), num_params=weights.shape[1])
            records.encode(UPLOAD_LIFETIME, first.lifetime)
            yield first
            for start in range(0, len(data), MESSAGE_BYTES):
                yield pb.UploadWeightsRequest(packed=bytes(data[start : start + MESSAGE_BYTES]))

        uploaded = self.schedulers.call(
            lambda rpcs: rpcs["UploadWeights"](pieces(), metadata=metadata), self.patience
        )
        return str(uploaded.digest)


def _methods(channel: Any) -> dict[str, Any]:
    stubs = EvaluationServiceStub(channel), ModelServiceStub(channel), AccountServiceStub(channel)
    methods = {name: method for stub in stubs for name, method in vars(stub).items()}
    return methods | {LINGERING: KeptStreams(methods["SubmitJob"], methods["SubmitJobs"])}

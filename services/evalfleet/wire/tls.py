"""Certificate files, as gRPC credentials."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc

from evalfleet.spec.errors import ConfigurationError

File = str | os.PathLike[str] | None
Files = File | tuple[str, ...]


@dataclass(frozen=True)
class Tls:
    """PEM files. Raises ConfigurationError for one that cannot be used.

    Attributes:
        ca: Whom the other side's certificate must be signed by, in one file or several. A client
            without it trusts the public authorities; a server without it asks for no certificate.
        cert: This side's certificate chain.
        key: Its private key.
    """

    ca: Files = None
    cert: File = None
    key: File = None

    @classmethod
    def if_any(cls, ca: Files, cert: File, key: File, forced: bool = False) -> "Tls | None":
        return cls(ca, cert, key) if forced or ca or cert or key else None

    def __post_init__(self) -> None:
        if (self.cert is None) != (self.key is None):
            raise ConfigurationError("tls: expected a certificate and its key, got only one")
        # gRPC would report a bad file only as a failure to connect.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            for ca in self._authorities:
                files = f"the authority {ca}"
                context.load_verify_locations(ca)
            files = f"the certificate {self.cert} with the key {self.key}"
            if self.cert is not None:
                context.load_cert_chain(self.cert, self.key, password="")
        except OSError as error:
            raise ConfigurationError(f"tls: {files} cannot be used: {error}") from None

    def for_client(self) -> grpc.ChannelCredentials:
        return grpc.ssl_channel_credentials(self._roots(), _read(self.key), _read(self.cert))

    def for_server(self) -> grpc.ServerCredentials:
        key, cert = _read(self.key), _read(self.cert)
        if key is None or cert is None:
            raise ConfigurationError("tls: a server expected a certificate and its key, got none")
        return grpc.ssl_server_credentials([(key, cert)], self._roots(), bool(self._authorities))

    @property
    def _authorities(self) -> tuple[File, ...]:
        return self.ca if isinstance(self.ca, tuple) else () if self.ca is None else (self.ca,)

    def _roots(self) -> bytes | None:
        return b"\n".join(filter(None, map(_read, self._authorities))) or None


def _read(file: File) -> bytes | None:
    return None if file is None else Path(file).read_bytes().removeprefix(b"\xef\xbb\xbf")

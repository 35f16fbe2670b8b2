"""`/metrics`, and the probes. They are plain HTTP, since Kubernetes cannot probe gRPC over TLS."""

import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import ThreadingHTTPServer

from prometheus_client import MetricsHandler

from evalfleet.spec.errors import ConfigurationError
from evalfleet.wire.endpoint import split_address


def serve(address: str, ready: Callable[[], bool]) -> None:
    """Serve until the process ends. Raises ConfigurationError if the address cannot be had."""
    host, port = split_address("--metrics", address)

    class Handler(MetricsHandler):
        timeout = 30

        def do_GET(self) -> None:
            match self.path.partition("?")[0]:
                case "/metrics":
                    return super().do_GET()
                case "/healthz":
                    status = HTTPStatus.OK
                case "/readyz":
                    status = HTTPStatus.OK if ready() else HTTPStatus.SERVICE_UNAVAILABLE
                case _:
                    status = HTTPStatus.NOT_FOUND
            self.send_response(status)
            self.end_headers()
            self.wfile.write(f"{status.phrase}\n".encode())

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET

        def handle_error(self, *_: object) -> None:
            """A scraper that hangs up is not worth a traceback in a structured log."""

    try:
        server = Server((host.strip("[]"), port), Handler)
    except OSError as error:
        raise ConfigurationError(f"--metrics: cannot listen on {address}: {error}") from None
    threading.Thread(target=server.serve_forever, args=(60,), daemon=True).start()

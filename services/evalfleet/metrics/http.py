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
        def handle_error(self, *_: object) -> None:
            """A scraper that hangs up is not worth a traceback in a structured log."""

    server = Server(("", 0), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listening("--metrics", address)
    threading.Thread(target=server.serve_forever, args=(60,), daemon=True).start()


def listening(flag: str, address: str) -> socket.socket:
    """As with gRPC, either of the two wildcards stands for IPv4 and IPv6 alike."""
    host, port = split_address(flag, address)
    try:
        if host in ("0.0.0.0", "[::]"):
            both = socket.has_dualstack_ipv6()
            family = socket.AF_INET6 if both else socket.AF_INET
            return socket.create_server(("", port), family=family, dualstack_ipv6=both)
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, place = min(found)  # IPv4, if the name has both.
        return socket.create_server((str(place[0]), port), family=family)
    except OSError as error:
        raise ConfigurationError(f"{flag}: cannot listen on {address}: {error}") from None

"""A TCP relay on loopback, to stand for a network that fails."""

import contextlib
import socket
import threading


class Relay:
    """Passes connections to `address` on to `target`. While it is cut, bytes go nowhere.

    A new `target` holds for new connections, as a name's new address does. `sent` counts the bytes
    that came from its callers.
    """

    def __init__(self, target):
        self.target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets, self._cut, self.sent = [], False, 0
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._cut = True

    def heal(self):
        """The old connections have lost bytes, so they end."""
        old, self._sockets, self._cut = self._sockets, [], False
        _hang_up(*old)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _hang_up(self._listener, *self._sockets)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                try:
                    far = socket.create_connection(self.target.rsplit(":", 1))
                except OSError:
                    near.close()
                    continue
                self._sockets += [near, far]
                for way in ((near, far, True), (far, near, False)):
                    threading.Thread(target=self._pump, args=way, daemon=True).start()

    def _pump(self, source, sink, counted):
        lost = False
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if counted:
                    self.sent += len(data)
                if not (lost := lost or self._cut):
                    sink.sendall(data)
        _hang_up(source, sink)


def _hang_up(*sockets):
    for end in sockets:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
        end.close()

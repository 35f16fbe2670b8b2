"""What Ctrl-C does to a call that waits for a job."""

import contextlib
import threading
from collections.abc import Callable

from evalfleet.spec.errors import EvalfleetError

CANCEL_SECONDS = 3.0


def cancel_briefly(cancel: Callable[[], object]) -> None:
    """Ctrl-C must not hang on a scheduler that is away."""

    def quietly() -> None:
        with contextlib.suppress(EvalfleetError, ValueError):  # gRPC's, for a closed channel
            cancel()

    canceller = threading.Thread(target=quietly, daemon=True)
    canceller.start()
    canceller.join(CANCEL_SECONDS)

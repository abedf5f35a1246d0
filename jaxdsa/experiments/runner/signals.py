"""Ctrl-C and SIGTERM, held back until the work in hand can be saved."""

import contextlib
import dataclasses
import os
import signal
import threading
import time
from collections.abc import Iterator

ECHO_SECONDS = 0.5


class Interrupted(KeyboardInterrupt):
    """A signal stopped an experiment. Its progress is saved, and the message says how to resume."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.signal_number = signal_number


@dataclasses.dataclass
class StopRequest:
    signal_number: int = 0
    since: float = 0.0

    def __bool__(self) -> bool:
        return self.signal_number != 0

    def make(self, signal_number: int) -> None:
        self.since, self.signal_number = time.monotonic(), signal_number


@contextlib.contextmanager
def deferred_signals() -> Iterator[StopRequest]:
    request = StopRequest()

    def note(number: int, _frame: object) -> None:
        if not request:
            request.make(number)
            if number == signal.SIGINT and os.isatty(2):  # `print` is not safe in a signal handler
                os.write(
                    2, b"\nSaving. Ctrl-C again stops at once, and loses the work since the last save.\n"
                )
        # A wrapper such as `timeout` delivers one signal twice.
        elif number == signal.SIGINT and time.monotonic() - request.since > ECHO_SECONDS:
            raise KeyboardInterrupt

    # Python lets only the main thread handle signals.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

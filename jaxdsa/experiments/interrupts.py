"""Ctrl-C and SIGTERM, held back until the work in hand can be saved."""

import contextlib
import dataclasses
import signal
import threading
from collections.abc import Iterator


class Interrupted(KeyboardInterrupt):
    """A signal stopped an experiment. Its progress is saved, and the message says how to resume."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.signal_number = signal_number


@dataclasses.dataclass
class StopRequest:
    signal_number: int = 0

    def __bool__(self) -> bool:
        return self.signal_number != 0


@contextlib.contextmanager
def deferred_signals() -> Iterator[StopRequest]:
    request = StopRequest()

    def note(number: int, _frame: object) -> None:
        request.signal_number = number

    # Python lets only the main thread handle signals.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

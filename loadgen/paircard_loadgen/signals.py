"""Ctrl-C, SIGTERM and a hang-up all mean the same: stop, as KeyboardInterrupt."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator

_received: list[int] = []


@contextlib.contextmanager
def on_stop_signal(action: Callable[[], object]) -> Iterator[None]:
    """Within the block a stop signal runs `action`, and the block then ends in KeyboardInterrupt."""

    def handle(number: int, _frame: object) -> None:
        _received.append(number)
        action()

    raise_if_stopped()
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # It is ignored under nohup.
        numbers.append(signal.SIGHUP)
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in numbers} if in_main_thread else {}
    # An interrupt that lands in a finalizer is printed and dropped. `raise_if_stopped` raises it again.
    previous_hook = sys.unraisablehook
    sys.unraisablehook = lambda error: None if error.exc_type is KeyboardInterrupt else previous_hook(error)
    try:
        yield
        raise_if_stopped()
    finally:
        _received.clear()
        sys.unraisablehook = previous_hook
        for number, handler in previous.items():
            signal.signal(number, handler)


def raise_if_stopped() -> None:
    """Python drops an exception raised inside a finalizer, so long waits also ask here."""
    if _received:
        raise KeyboardInterrupt

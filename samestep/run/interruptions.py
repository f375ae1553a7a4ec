"""Ctrl-C, `kill` and a closed terminal all stop the measuring, and none of them stops the saving."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


class Signals:
    received = False
    _raising = False

    @contextmanager
    def raising(self) -> Iterator[None]:
        """In here a signal raises KeyboardInterrupt. Elsewhere it is only noted."""
        try:
            self._raising = True
            yield
        finally:
            self._raising = False

    def handle(self, *_: object) -> None:
        self.received = True
        if self._raising:
            raise KeyboardInterrupt


@contextmanager
def interruptions() -> Iterator[Signals]:
    signals = Signals()
    with ExitStack() as handlers:
        for number in SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):  # nohup ignores SIGHUP
                handlers.callback(signal.signal, number, signal.signal(number, signals.handle))
        yield signals

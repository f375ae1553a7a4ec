"""Answers the driver's requests, one JSON line each, until the driver hangs up."""

import json
import os
import queue
import signal
import threading
import traceback
from typing import Any, TextIO

from samestep.errors import NoTiming
from samestep.worker.session import Session


def serve() -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # frameworks print to the real stdout
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(os.fdopen(os.dup(0)), requests), daemon=True).start()
    session = Session()
    while True:
        print(json.dumps(_answer(session, json.loads(requests.get()))), file=replies)


def _listen(lines: TextIO, requests: "queue.SimpleQueue[str]") -> None:
    """A thread of its own sees the driver die even in the middle of a long block."""
    for line in lines:
        requests.put(line)
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)  # compilers and other children too
    os._exit(0)


def _answer(session: Session, request: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"result": getattr(session, request["call"])(**request["arguments"])}
    except NoTiming as error:
        return {"error": str(error), "status": error.status}
    except Exception as error:
        traceback.print_exc()
        return {"error": f"{type(error).__name__}: {error}", "status": "crashed"}

"""Keeps what identifies a person or a host out of the messages that a run saves."""

import getpass
import re
import socket
from pathlib import Path


def scrub(text: str) -> str:
    """Without folders, addresses' hosts and passwords, the host's name or the user's."""
    text = re.sub(r"\b(\w+://)[^/\s]+", r"\1…", text).replace(f"{Path.home()}/", "/")
    text = re.sub(r"(?<![\w:/…])/(?:[^\s/'\"`]+/)+", "…/", text)
    for name, stand_in in ((socket.gethostname(), "<host>"), (_user(), "<user>")):
        if name not in ("", "root"):  # root names nobody, and messages use the word
            text = re.sub(rf"(?<![\w-]){re.escape(name)}(?![\w-])", stand_in, text)
    return text


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""

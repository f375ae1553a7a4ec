"""Keeps what identifies a person, a host or their data out of saved runs and reports."""

import getpass
import re
import socket
from dataclasses import replace
from pathlib import Path

import msgspec

from samestep.results.records import Result
from samestep.results.runs import Run

# A folder's name may hold spaces, so a path ends only at a quote, a colon and a space, or a program file's name.
_FOLDER = r"""(?:(?!:\s|\s/|\.(?:py|so|toml|json|npy|npz|log)[.\d]*[\s,;)])[^\n/'"`]|(?<=\w)'(?=\w))+/"""
_FOLDERS = re.compile(rf"(?<![\w/…])…?/(?![\s/])(?:{_FOLDER})+")
_LAST_DATA_NOTE = re.compile(r"split (as given|by group|stratified by class).*, seed \d+: ")


def without_data_notes(run: Run) -> Run:
    """Runs of 0.1.0 and 0.2.0 begin each result's notes with the dataset's, which name its classes and columns."""

    def cleared(result: Result) -> Result:
        start = max((place for place, note in enumerate(result.notes) if _LAST_DATA_NOTE.match(note)), default=0)
        return msgspec.structs.replace(result, notes=result.notes[start:])  # the split's note gives only sizes

    header = msgspec.structs.replace(run.header, untimed=list(map(cleared, run.header.untimed)))
    return replace(run, header=header, results=list(map(cleared, run.results)))


def scrub(text: str) -> str:
    """Without folders, addresses' hosts and passwords, the host's name or the user's."""
    text = re.sub(r"\b(\w+://)[^/\s]+", r"\1…", text.replace("file:///", "/")).replace(f"{Path.home()}/", "/")
    text = _FOLDERS.sub("…/", text)
    for name, stand_in in ((socket.gethostname(), "<host>"), (_user(), "<user>")):
        if name not in ("", "root"):  # root names nobody, and messages use the word
            text = re.sub(rf"(?<![\w-]){re.escape(name)}(?![\w-])", stand_in, text)
    return text


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""

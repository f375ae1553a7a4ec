"""Where a run's nodes are, from its options."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from samestep.errors import BadInput

PATIENCE = 15.0
SSH = "ssh -T -o BatchMode=yes -- {host}"


@dataclass(frozen=True)
class Settings:
    hosts: tuple[str, ...] = ()  # none: the nodes are emulated
    launcher: tuple[str, ...] = ()
    link: str = "1gbit"
    patience: float = PATIENCE  # seconds that a node may be silent, stopped or cut off

    def prefix(self, host: str) -> list[str]:
        """The words in front of a command that is to run on `host`."""
        return [word.replace("{host}", host) for word in self.launcher]


def choose_settings(hosts: Sequence[str], launcher: str | None, link: str | None, patience: float | None) -> Settings:
    for host in hosts:
        # ssh hands the name to a shell where the user's configuration has a ProxyCommand.
        if not re.fullmatch(r"\w[\w.@:+-]*", host):
            raise BadInput(f"--hosts takes names like a or user@a.example.org, not {host!r}")
    if launcher is not None and not hosts:
        raise BadInput("--launcher needs --hosts, whose names take the place of {host}")
    if link is not None and hosts:
        raise BadInput("--link sets the speed between emulated nodes; leave it out with --hosts")
    if link is not None and not re.fullmatch(r"none|[1-9]\d{0,2}[mg]bit", link := link.lower()):
        raise BadInput(f"--link takes a speed like 100mbit, 1gbit or 10gbit, or none for no limit, not {link!r}")
    if patience is not None and patience < 1:
        raise BadInput(f"--patience takes 1 second or more, not {patience:g}")
    return Settings(tuple(hosts), _words(launcher or SSH), link or Settings.link, patience or PATIENCE)


def _words(launcher: str) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(launcher))
    except ValueError as error:
        raise BadInput(f"--launcher {launcher!r} can't be split into words: {str(error).lower()}") from None
    if "{host}" not in launcher:
        raise BadInput("--launcher must hold {host}, such as 'srun --nodes=1 --ntasks=1 --nodelist={host}'")
    return words

"""A folder with a sub-folder for each class."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from samestep.data.messages import counted, listed, quoted
from samestep.data.splitting import Labelled, Split
from samestep.errors import BadInput, unknown
from samestep.graph.records import Array

MAX_FILES = 2_000_000
TRAIN_NAME = re.compile(r"(.*[ _-])?train(ing)?([ _-]?(set|data|images))?", re.IGNORECASE)
TEST_NAMES = [  # the first that has class folders is used
    re.compile(rf"(.*[ _-])?{word}([ _-]?(set|data|images))?", re.IGNORECASE)
    for word in ("test(ing)?", "(val|valid|validation|dev)")
]
UNLABELLED = ("unsup", "unlabeled", "unlabelled")
LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
# The State Farm Distracted Driver set: this file lies two folders above the classes.
DRIVERS_FILE, DRIVERS_COLUMN = "driver_imgs_list.csv", "subject"


@dataclass(frozen=True)
class Listing:
    root: Path  # of the training classes
    files: list[Path]
    labels: Array
    class_names: tuple[str, ...]
    tested: Array | None  # where the folder has a test part of its own
    notes: list[str]


class ClassFolders(Labelled, frozen=True, kw_only=True):
    suffixes: ClassVar[frozenset[str]]
    noun: ClassVar[str]

    classes: tuple[str, ...] = ()  # the folders to use; all by default
    groups: str = ""  # a table that names each file and its group
    group: str | int | None = None  # that table's column of groups

    def __post_init__(self) -> None:
        if bool(self.groups) != (self.group is not None):
            raise ValueError("`groups`, a table of the files, and `group`, its column of groups, go together")

    def files(self) -> list[Path]:
        listing = self.listing()
        return listing.files + ([grouping[0]] if (grouping := self._grouping(listing)) else [])

    def listing(self) -> Listing:
        train, test, notes = self._parts()
        files, labels, strays = [], [], Counter[str]()
        found = {part: self._classes(part, strays) for part in (train, test) if part}
        for name in [name for name in found[train] if name.lower() in UNLABELLED and not self.classes]:
            notes.append(_left_out(train / name, "holds examples without a class"))
            for classes in found.values():
                classes.pop(name, None)
        names = tuple(found[train])
        for name in self.classes:
            if name not in names:
                raise unknown("class folder", name, names)
        if len(names) < 2:
            has = f"only the class {quoted(names[0])}" if names else f"no class folders with {self.noun}s"
            raise BadInput(f"it has {has}; put each class's {self.noun}s in a sub-folder of its own")
        if test and (untrained := [name for name in found[test] if name not in names]):
            raise BadInput(f"{test.name} has classes that {train.name} lacks: {listed(untrained)}")
        if test and (untested := [name for name in names if name not in found[test]]):
            notes.append(f"no test examples of {listed(untested)}")
        numbers = {name: number for number, name in enumerate(names)}
        for classes in found.values():
            for name, members in classes.items():
                files += members
                labels += [numbers[name]] * len(members)
        if strays:
            notes.append(f"left out {counted(strays.total(), 'stray file')} ({listed(sorted(strays))})")
        tested = np.arange(len(files)) >= sum(map(len, found[train].values())) if test else None
        return Listing(train, files, np.array(labels), tuple(map(readable, names)), tested, notes)

    def split_listing(self, listing: Listing) -> Split:
        if not (grouping := self._grouping(listing)):
            return self.split(listing.labels, given=listing.tested)
        from samestep.data.tables.groups import groups_of

        return self.split(listing.labels, groups_of(listing.files, *grouping))

    def _grouping(self, listing: Listing) -> tuple[Path, str | int] | None:
        if self.group is not None:
            return Path(self.groups), self.group
        if listing.tested is None:
            for folder in (listing.root, *listing.root.parents[:2]):
                if (folder / DRIVERS_FILE).is_file():
                    return folder / DRIVERS_FILE, DRIVERS_COLUMN
        return None

    def _parts(self) -> tuple[Path, Path | None, list[str]]:
        """The folders that hold the training and the test classes."""
        root = Path(self.path).resolve()
        while len(inside := _subfolders(root)) == 1 and _subfolders(inside[0]):  # as archives unpack
            root = inside[0]
        train = next((each for each in inside if TRAIN_NAME.fullmatch(each.name)), None)
        tests = [each for name in TEST_NAMES for each in inside if name.fullmatch(each.name)]
        if not train or not (tests or _subfolders(train)):  # a class may be called "train"
            return root, None, []
        classes = {each.name for each in _subfolders(_unwrapped(train))}
        test = next((each for each in tests if classes & {one.name for one in _subfolders(_unwrapped(each))}), None)
        notes = [
            _left_out(each, "is neither the training part nor a test part with its classes")
            for each in inside
            if each not in (train, test)
        ]
        return _unwrapped(train), test and _unwrapped(test), notes

    def _classes(self, part: Path, strays: Counter[str]) -> dict[str, list[Path]]:
        classes: dict[str, list[Path]] = {}
        for file in files_under(part):
            name, *below = file.parts[len(part.parts) :]
            if below and self.classes and name not in self.classes:
                continue
            if below and file.suffix.lower() in self.suffixes:
                classes.setdefault(name, []).append(file)
            else:
                strays[readable(file.suffix.lower()) or "no extension"] += 1
        return dict(sorted(classes.items(), key=lambda item: natural(item[0])))


def files_under(folder: Path) -> Iterator[Path]:
    """In the same order on every machine, through links but not round their loops."""

    def walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
        if (real := folder.resolve()) not in above:
            for entry in _entries(folder):
                if entry.is_dir():
                    yield from walk(folder / entry.name, above | {real})
                elif entry.is_file() or entry.is_symlink():  # a broken link is reported when it is read
                    yield folder / entry.name

    for count, file in enumerate(walk(folder, frozenset()), 1):
        if count > MAX_FILES:
            raise BadInput(f"it holds more than the limit of {MAX_FILES:,} files")
        yield file


def natural(name: str) -> list[str | int]:
    """The key that sorts c2 before c10."""
    return [int(piece) if place % 2 else piece for place, piece in enumerate(re.split(r"([0-9]{1,18})", name))]


def readable(name: str) -> str:
    """A file's name as valid text, which on Linux it needn't be."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _left_out(folder: Path, why: str) -> str:
    return f"left out {quoted(readable(folder.name))} ({counted(len(list(files_under(folder))), 'file')}), which {why}"


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [each for each in entries if not each.name.startswith(".") and each.name.lower() not in LITTER]
    return sorted(shown, key=lambda entry: entry.name)


def _subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in _entries(folder) if entry.is_dir()]


def _unwrapped(part: Path) -> Path:
    return part / part.name if _subfolders(part) == [part / part.name] else part

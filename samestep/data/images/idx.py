"""MNIST's file format: four IDX files, on this machine or downloaded once."""

import gzip
import hashlib
import math
import re
import struct
import zlib
from pathlib import Path

import msgspec
import numpy as np

from samestep import cache
from samestep.data.images.resizing import save_pixels
from samestep.data.messages import listed
from samestep.data.source import Contents, Source, Wanted
from samestep.data.splitting import Split
from samestep.errors import BadInput
from samestep.graph.records import Array

MAX_BYTES = 8 * 2**30
NAMES = {
    "train": ("train-images-idx3-ubyte", "train-labels-idx1-ubyte"),
    "test": ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"),
}
_ALL_NAMES = [name for pair in NAMES.values() for name in pair]
_FILE = re.compile(r"(.*?)(train|t10k|test)(-images-idx3-ubyte|-labels-idx1-ubyte)")


def find(folder: Path) -> dict[str, Path]:
    """The IDX files of a folder, or of torchvision's `raw` below it, by MNIST's names for them.

    Mirrors differ in dots, case and compression, and EMNIST puts the set's name in front.
    """
    sets: dict[str, dict[str, Path]] = {}
    for file in sorted(file for place in ("", "raw/", "*/raw/") for file in folder.glob(f"{place}*")):
        named = _FILE.fullmatch(re.sub(r"[._]", "-", file.name.lower().removesuffix(".gz")))
        if named and file.is_file() and not file.name.startswith("."):
            found = sets.setdefault(str(file.parent.relative_to(folder) / named[1]), {})
            found[named[2].replace("test", "t10k") + named[3]] = file
    if len(sets) > 1 and "." not in sets:
        raise BadInput(f"it holds several sets of IDX files ({listed(sets)}); give a folder that holds one")
    return sets.get(".") or next(iter(sets.values()), {})


class Idx(Source, frozen=True):
    path: str = ""
    url: str = ""  # the folder to download from where `path` has no copy
    md5: dict[str, str] = msgspec.field(default_factory=dict)  # by name: with .gz, of the compressed file

    def __post_init__(self) -> None:
        if not self.path and not self.url:
            raise ValueError("give `path`, the folder of the four IDX files, or `url`")
        for name in self.md5:
            if name.removesuffix(".gz") not in _ALL_NAMES:  # or its checksum would silently go unchecked
                raise ValueError(f"`md5` names {name!r}; the files are {', '.join(_ALL_NAMES)}")

    def files(self) -> list[Path]:
        return list(self._on_this_machine().values())

    def narrow(self, wanted: Wanted) -> Wanted:
        return Wanted("image", wanted.size)

    def write(self, folder: Path, wanted: Wanted) -> Contents:
        files = self._on_this_machine()
        missing = [name for name in _ALL_NAMES if name not in files]
        if missing and not self.url:
            raise BadInput(f"its folder lacks {', '.join(missing)}")
        arrays = {name: self._read(name, files[name]) if name in files else self._download(name) for name in _ALL_NAMES}
        classes = np.unique(np.concatenate([arrays[labels].ravel() for _, labels in NAMES.values()]))
        shape = arrays[NAMES["train"][0]].shape[1:]
        for images_name, labels_name in NAMES.values():
            images, labels = arrays[images_name], arrays[labels_name]
            if images.ndim != 3 or images.shape[1:] != shape or labels.shape != images.shape[:1]:
                raise BadInput(f"{images_name} of shape {images.shape} and its labels {labels.shape} don't match")
            if not images.size:
                raise BadInput(f"{images_name} holds no pictures")
        if len(classes) < 2:
            raise BadInput(f"every label is {classes[0]}; it needs two classes or more")
        pixels, labels = (np.concatenate([arrays[name] for name in pair]) for pair in zip(*NAMES.values(), strict=True))
        train, test = (np.random.default_rng(self.seed).permutation(len(arrays[name])) for _, name in NAMES.values())
        names, split = tuple(map(str, classes)), Split(train, len(train) + test, "")
        return save_pixels(folder, pixels[..., None], np.searchsorted(classes, labels), names, split, wanted)

    def _on_this_machine(self) -> dict[str, Path]:
        return find(Path(self.path)) if self.path else {}

    def _download(self, name: str) -> Array:
        import pooch

        pooch.get_logger().setLevel("WARNING")
        downloads = cache.root() / "downloads"
        downloads.mkdir(parents=True, exist_ok=True)
        try:
            file = Path(pooch.retrieve(f"{self.url.rstrip('/')}/{name}.gz", None, path=downloads))
        except (OSError, ValueError) as error:
            raise BadInput(
                f"can't download {name}.gz from {self.url} ({type(error).__name__}); "
                "give --data a folder that holds the four IDX files"
            ) from None
        try:
            return self._read(name, file)
        except BadInput as error:
            file.unlink()
            raise BadInput(f"{error}; the download was discarded, so try again") from None

    def _read(self, name: str, file: Path) -> Array:
        try:
            with (gzip.open if file.suffix.lower() == ".gz" else open)(file, "rb") as stream:
                magic = stream.read(4)
                if magic not in (b"\0\0\x08\x01", b"\0\0\x08\x03"):
                    raise BadInput(f"{name} is not an IDX file of bytes")
                sizes = stream.read(4 * magic[3])
                shape = struct.unpack(f">{magic[3]}I", sizes)
                if math.prod(shape) > MAX_BYTES:
                    raise BadInput(f"{name} claims shape {shape}, more than the limit of {MAX_BYTES >> 30} GiB")
                values = stream.read(math.prod(shape) + 1)
        except (OSError, EOFError, zlib.error, struct.error) as error:
            raise BadInput(f"{name} is damaged: {error}") from None
        if len(values) != math.prod(shape):
            raise BadInput(f"{name} is damaged: its length doesn't fit its shape {shape}")
        self._check(name, magic + sizes + values)
        if file.suffix.lower() == ".gz":
            self._check(f"{name}.gz", file.read_bytes())
        return np.frombuffer(values, np.uint8).reshape(shape)

    def _check(self, name: str, content: bytes) -> None:
        if name in self.md5 and hashlib.md5(content, usedforsecurity=False).hexdigest() != self.md5[name]:
            raise BadInput(f"{name} has the wrong checksum")

"""Class folders of pictures."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import msgspec
from PIL import ExifTags, Image, ImageOps

from samestep.data.folders import ClassFolders, readable
from samestep.data.images.resizing import Fit, describe, fitted, save_pictures
from samestep.data.schema import Schema
from samestep.data.source import Contents, Wanted
from samestep.errors import BadInput
from samestep.graph.records import Array, Shape

MAX_PIXELS = 80_000_000
DEFAULT_SIDE = 224  # the longer side, at most, unless `size` says otherwise
SAMPLE = 200  # training pictures whose commonest size is taken
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")  # not those that start other programs
SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations

Side = Annotated[int, msgspec.Meta(ge=1, le=4096)]


class Images(ClassFolders, frozen=True, kw_only=True):
    noun: ClassVar[str] = "picture"
    suffixes: ClassVar[frozenset[str]] = frozenset(
        {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".pbm", ".pgm", ".ppm"}
    )

    size: tuple[Side, Side] | None = None  # height and width
    channels: Literal[1, 3] | None = None
    fit: Fit = "crop"

    def narrow(self, wanted: Wanted) -> Wanted:
        return Wanted("image", wanted.size)

    def write(self, folder: Path, wanted: Wanted) -> Contents:
        listing = self.listing()
        split = self.split_listing(listing)
        with warnings.catch_warnings(action="ignore"):  # Pillow's, about sizes and cameras' metadata
            coloured = sum(map(_is_coloured, listing.files))  # this also finds most bad files, at once
            if wanted.size:
                shape: Shape = (wanted.size, wanted.size, 3)
            else:
                size = self.size or _usual_size([listing.files[number] for number in split.train[:SAMPLE]])
                shape = (*size, self.channels or (3 if coloured else 1))
            seconds = save_pictures(
                folder, lambda number: self._decode(listing.files[number], shape), shape, listing.labels, split
            )
        how = "scaled and cropped" if self.fit == "crop" else "stretched"
        notes = (*listing.notes, f"pictures {how} to {describe(shape)}", split.note)
        return Contents(Schema("image", shape, len(listing.class_names)), listing.class_names, notes, seconds)

    def _decode(self, file: Path, shape: Shape) -> Array:
        with _opened(file) as picture:
            side = max(shape[:2])  # either way up
            picture.draft(None, (side, side))  # a JPEG decodes several times faster at a fraction of its size
            ImageOps.exif_transpose(picture, in_place=True)
            return fitted(picture, shape, self.fit)


def _is_coloured(file: Path) -> bool:
    with _opened(file) as picture:
        return picture.mode == "P" or Image.getmodebase(picture.mode) != "L"


def _usual_size(files: list[Path]) -> tuple[int, int]:
    height, width = Counter(map(_upright_size, files)).most_common(1)[0][0]
    scale = min(1, DEFAULT_SIDE / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))


def _upright_size(file: Path) -> tuple[int, int]:
    with _opened(file) as picture:
        # Pillow turns a TIFF itself.
        sideways = picture.format != "TIFF" and picture.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS
        return picture.size if sideways else (picture.height, picture.width)


@contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    name = readable(f"{file.parent.name}/{file.name}")
    too_large = BadInput(f"{name} has more than the limit of {MAX_PIXELS:,} pixels; scale it down")
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that lies on its side.
        with file.open("rb") as stream, Image.open(stream, formats=FORMATS) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise too_large
            if picture.mode == "F":
                raise BadInput(f"{name} has floating-point pixels of no known range; save it with 8 or 16 bits")
            yield picture
    except Image.DecompressionBombError:
        raise too_large from None
    except Image.UnidentifiedImageError:
        raise BadInput(f"{name} is not a picture; remove or replace it") from None
    except (BadInput, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise a dozen kinds on damaged files
        raise BadInput(f"{name} can't be decoded ({error}); remove or replace it") from None

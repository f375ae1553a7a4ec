"""Where the bundled frameworks, models, datasets and benchmarks lie."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent  # a wheel, or a checkout


def frameworks() -> dict[str, Path]:
    return {file.parent.name: file.parent for file in sorted(ROOT.glob("frameworks/*/framework.toml"))}


def models() -> dict[str, Path]:
    return _files("models")


def datasets() -> dict[str, Path]:
    return _files("datasets")


def _files(folder: str) -> dict[str, Path]:
    return dict(sorted((file.stem, file) for file in ROOT.glob(f"{folder}/*.toml")))

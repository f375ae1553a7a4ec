"""LIBSVM's sparse format: a label, then index:value pairs."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from samestep.data.blocks import blocks, decoded
from samestep.data.tables.columns import Columns, as_float32, check_shape
from samestep.errors import BadInput

_LINE = re.compile(r"([^\s:,;]+|[0-9]+(?:,[0-9]+)+)(?:\s+qid:\S+)?((?:\s+[0-9]{1,15}:[^\s:,;]+)*+)")


def is_libsvm(head: str) -> bool:
    lines = [line for line in map(_content, head.splitlines()[:100]) if line]
    matches = [match for match in map(_LINE.fullmatch, lines) if match and match[2]]
    return 2 * len(matches) > sum(len(line.split()) > 1 for line in lines) and 10 * len(matches) > len(lines)


def read_libsvm(file: Path, encoding: str) -> Columns:
    labels: list[str] = []
    counts, pieces, width, number = [], [], 0, 0
    for block in blocks(file, encoding):
        values: list[float] = []
        for line in map(_content, decoded(block).splitlines()):
            number += 1
            if line:
                label, pairs = _parsed(line, number)
                labels.append(label)
                counts.append(len(pairs) // 2)
                values += pairs
        pieces.append(np.array(values).reshape(-1, 2))
        width = max(width, int(pieces[-1][:, 0].max(initial=0)))
        check_shape(len(labels), width, "a sparse table has to be made dense, so select fewer features or rows")
    indices, entries = np.concatenate(pieces).T
    first = min(int(indices.min()), 1)  # scikit-learn counts from 0
    numbers = np.zeros((len(labels), width + 1 - first), np.float32)
    numbers[np.repeat(np.arange(len(labels)), counts), indices.astype(int) - first] = as_float32(entries)
    note = f"made a sparse table dense ({len(entries) / numbers.size:.1%} of its values are given)"
    names = ["label", *(f"feature {index}" for index in range(first, width + 1))]
    return Columns(names, numbers, {"label": pl.Series(labels)}, notes=[note], label="label")


def _parsed(line: str, number: int) -> tuple[str, list[float]]:
    try:
        if match := _LINE.fullmatch(line):
            if "," in match[1]:
                raise BadInput(f"line {number} has several labels, and a model learns one for each row; keep one")
            pairs = list(map(float, match[2].replace(":", " ").split()))
            if len(set(pairs[::2])) == len(pairs) // 2:
                return match[1], pairs
    except ValueError:
        pass
    raise BadInput(f"line {number} is not one label and then index:number pairs, each index once; mend or remove it")


def _content(line: str) -> str:
    return line.partition("#")[0].strip()

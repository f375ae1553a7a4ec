"""Texts to rows of tokens, by a vocabulary from the training part alone."""

from pathlib import Path

import numpy as np
import polars as pl

from samestep.data.arrays import check_size
from samestep.data.messages import counted
from samestep.data.schema import PADDING, Schema
from samestep.data.source import save_part
from samestep.data.splitting import Split
from samestep.errors import BadInput
from samestep.graph.records import Array

UNKNOWN = 1
USUAL_LENGTH, LONGEST = 0.95, 256  # by default this share of the training texts fits, up to so many tokens

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = rf"[\w--[{_UNSPACED}]]+"
TOKEN = rf"[{_UNSPACED}\p{{S}}]\p{{M}}*|{_WORD}(?:'{_WORD})*"


def tokenised(texts: pl.Series) -> pl.Series:
    """Lower-case words; one token for each symbol, and each character of a script without spaces."""
    plain = texts.fill_null("").str.normalize("NFKC").str.to_lowercase()
    return plain.str.replace_all("\u2019", "'", literal=True).str.extract_all(TOKEN)


def save_tokens(
    folder: Path, texts: pl.Series, labels: Array, split: Split, tokens: int | None, vocabulary: int
) -> tuple[Schema, list[str]]:
    words = tokenised(texts)
    lengths = words.list.len().to_numpy().astype(np.int64)
    if not lengths[split.train].any():
        raise BadInput("its training texts hold no words")
    if tokens is None:
        tokens = int(np.clip(np.quantile(lengths[split.train], USUAL_LENGTH, method="higher"), 1, LONGEST))
    check_size(len(labels), (tokens,), np.int32, "lower `tokens`")
    kept = np.minimum(lengths, tokens)
    flat = words.list.head(tokens).explode().drop_nulls().alias("word")
    trained = np.zeros(len(labels), bool)
    trained[split.train] = True
    counts = flat.filter(np.repeat(trained, kept)).value_counts()
    known = counts.sort("count", "word", descending=[True, False])["word"].head(vocabulary - UNKNOWN - 1)
    numbers = flat.replace_strict(known, np.arange(len(known)) + UNKNOWN + 1, default=UNKNOWN, return_dtype=pl.Int32)
    rows = np.full((len(labels), tokens), PADDING, np.int32)
    rows[np.arange(tokens) < kept[:, None]] = numbers.to_numpy()
    rows[kept == 0, 0] = UNKNOWN
    for part, order in split.parts().items():
        save_part(folder, part, rows[order], labels[order])

    notes = [
        f"vocabulary: {len(known):,} of the training part's {counted(len(counts), 'word')}",
        f"{counted(tokens, 'token')} a text: {(lengths > tokens).sum():,} cut, {(lengths < tokens).sum():,} padded",
    ]
    if empty := int((lengths == 0).sum()):
        notes.append(f"{counted(empty, 'text')} without words became one unknown token")
    padded = bool((rows[:, -1] == PADDING).any())
    classes = 0 if labels.dtype.kind == "f" else int(labels.max()) + 1
    return Schema("text", (tokens,), classes, len(known) + UNKNOWN + 1, padded), notes

"""Every case of every run as a row of CSV, in seconds, bytes and joules."""

import csv
import io
from collections.abc import Sequence

from samestep.compare.intervals import step_time
from samestep.report.commands import command
from samestep.report.sheets import Entry
from samestep.results.privacy import scrub
from samestep.results.writing import as_cell

_CASE = "framework", "version", "model", "data", "style", "device", "threads", "nodes", "precision", "batch_size"
_TIMING = "step_seconds", "step_seconds_low", "step_seconds_high", "training_seconds", "share_of_limit"
_GPU = "card", "peak_memory_bytes", "joules_per_step"
_OTHERS = (
    *(
        "epochs",
        "projected",
        "noisy",
        "link",
        "recipe",
        "parameters",
        "update_error",
        "loss_error",
        "tolerance",
        "cores_busy",
    ),
    *("peak_rss_bytes", "import_seconds", "build_seconds", "first_step_seconds", "install_seconds", "install_bytes"),
    *(
        "bytes_per_step",
        "test_accuracy",
        "test_error",
        "test_loss",
        "seconds_to_target",
        "predictions_per_second",
        "latency_seconds",
    ),
)
_SERVING = "task", "p95_seconds", "p99_seconds", "calls", "first_answer_seconds", "output_error"
_COLUMNS = (
    *("run", "machine", "hardware", *_CASE, "status", "reason", *_TIMING, "processes", "rounds", *_OTHERS),
    *(*(f"gpu_{name}" for name in _GPU), "evidence", "command", *_SERVING, "notes"),
)


def spreadsheet(entries: Sequence[Entry]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS)
    writer.writeheader()
    writer.writerows({name: as_cell(value) for name, value in _row(entry).items()} for entry in entries)
    return text.getvalue()


def _row(entry: Entry) -> dict[str, object]:
    result = entry.result
    row = {name: getattr(result, name) for name in (*_CASE, "status", *_OTHERS)}
    row |= {"run": entry.run.datetime, "machine": entry.machine, "hardware": str(entry.run.machine)}
    row |= {
        "reason": scrub(result.reason),
        "evidence": f"index.html#{entry.anchor}",
        "command": command(result, entry.run.header.mode),
    }
    row |= {name: getattr(result, name) for name in _SERVING}
    row["notes"] = " ".join([*entry.cautions, *map(scrub, result.notes)])
    if result.samples:
        step = step_time(result)
        values = step.value, step.low, step.high, result.training_seconds, result.share_of_peak
        row |= dict(zip(_TIMING, values, strict=True))
        row |= {"processes": len(result.samples), "rounds": len(result.rounds)}
    if result.gpu:
        row |= {f"gpu_{name}": getattr(result.gpu, name) for name in _GPU}
    return row

"""The curves of whole trainings, as a table and as a picture."""

import csv
import io
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from samestep.report.colours import colour
from samestep.results.records import Result
from samestep.results.table import Place, tables
from samestep.results.writing import as_cell, write_whole

_CASE = "framework", "version", "model", "data", "style", "device", "threads", "nodes", "precision", "batch_size"


def save_curves(folder: Path, results: Sequence[Result]) -> None:
    trained = [result for result in results if result.curves]
    write_whole(folder / "curves.csv", _table(trained).encode())
    write_whole(folder / "curves.png", picture(trained))


def _table(results: Sequence[Result]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*_CASE, "epoch", "seconds", "loss", "test_accuracy", "test_error", "test_loss"])
    for result in results:
        assert result.curves
        case = [as_cell(getattr(result, name)) for name in _CASE]
        curves = result.curves
        points = zip_longest(
            curves.tested_epochs, curves.seconds, curves.loss, curves.test_accuracy, curves.test_error, curves.test_loss
        )
        writer.writerows([*case, *point] for point in points)
    return text.getvalue()


def picture(results: Sequence[Result], file_format: str = "png") -> bytes:
    """For each workload: the loss by epoch, where frameworks should coincide, and the test score by time."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    workloads = tables(results)
    figure = Figure(figsize=(11, 4 * len(workloads)), layout="constrained")
    for table, (by_epoch, by_time) in zip(workloads, figure.subplots(len(workloads), 2, squeeze=False), strict=True):
        for result in table.results:
            assert result.curves
            look = {
                "color": colour(result.framework),
                "linestyle": "-" if result.style == "tuned" else "--",
                "marker": "os^vDP"[table.places.index(Place.of(result)) % 6],
                "markersize": 3,
            }
            label = f"{result.title} {result.version} {result.style}, {Place.of(result)}"
            by_epoch.plot(result.curves.tested_epochs, result.curves.loss, label=label, **look)
            by_time.plot(result.curves.seconds, result.curves.scores, **look)
            by_time.set(xlabel="seconds, with set-up", ylabel=f"test {result.curves.score}")
        by_epoch.set_title(table.heading, loc="left", parse_math=False)
        by_epoch.set(xlabel="epoch", ylabel="training loss")
        by_epoch.xaxis.set_major_locator(MaxNLocator(integer=True))
        for text in by_epoch.legend(fontsize="small").get_texts():
            text.set_parse_math(False)
    content = io.BytesIO()
    figure.savefig(content, format=file_format, dpi=120)
    return content.getvalue()

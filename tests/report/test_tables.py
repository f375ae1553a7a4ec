import itertools

import pytest
from msgspec.structs import replace

from samestep.report.terminal.console import make_console
from samestep.report.terminal.timings import print_timings
from samestep.results import units
from samestep.results.records import Conditions, Fingerprint, Pair, Result, Turn


def result(framework, style, threads, seconds, **fields):
    sizes = {"batch_size": 128, "parameters": 1, "flops_per_step": 1, "steps_per_epoch": 100, "epochs": 10}
    case = {"model": "[red]m", "data": "d", "device": "cpu", "precision": "fp32", "digest": "x"} | sizes | fields
    return Result(framework=framework, title=framework, style=style, threads=threads, samples=[[seconds] * 3], **case)


def shown(results):
    console = make_console()
    with console.capture() as capture:
        print_timings(console, results)
    return capture.get()


def test_the_widest_default_table_fits_100_columns_unbroken():
    cases = itertools.product(("PaddlePaddle", "TensorFlow"), ("stock", "tuned"), (1, 2, 4, 8))
    text = shown([result(name, style, threads, 8.88e-6 if style == "tuned" else 0.5) for name, style, threads in cases])
    assert max(map(len, text.splitlines())) <= 100
    (row,) = (line for line in text.splitlines() if line.startswith("TensorFlow"))
    assert row.replace("*", "").split() == ["TensorFlow", "ms/step", *["500", "0.00888"] * 4]


def test_a_table_gives_times_speed_ups_the_winner_and_reasons():
    failed = replace(result("B", "tuned", 2, 0), samples=[], status="failed", reason="it crashed")
    on_gpu = result("A", "tuned", 2, 0.001, device="gpu")
    text = shown(
        [result("B", "tuned", 1, 0.06), failed, result("A", "tuned", 1, 0.02), result("A", "tuned", 2, 0.01), on_gpu]
    )
    rows = [line.split() for line in text.splitlines()]
    assert "[red]m on d, batch 128, fp32" in text
    assert ["A", "ms/step", "*20.0", "*10.0", "*1.00"] in rows
    assert ["training", "20", "s", "10", "s", "1", "s"] in rows
    assert ["speed-up", "2.0×", "10.0×"] in rows and "GPU: against 2 cores" in text
    assert ["B", "ms/step", "60.0", "[1]", "–"] in rows and "[1] failed: it crashed" in text
    assert "1 core: A tuned is the fastest; B tuned takes 3.00× as long" in text


@pytest.mark.parametrize(
    ("show", "value", "text"),
    [
        (units.figure, 0.012345, "0.0123"),
        (units.figure, 9.996, "10.0"),
        (units.figure, 12345.6, "12,346"),
        (units.duration, 0.55, "0.55 s"),
        (units.duration, 150, "2.5 min"),
        (units.duration, 7200, "2 h"),
        (units.ratio, 0.0049, "0.0049×"),
        (units.size, 999_900, "1.00 MB"),
    ],
)
def test_units(show, value, text):
    assert show(value) == text


def test_a_lead_within_noise_is_a_tie():
    text = shown([result("A", "tuned", 1, 0.0100), result("B", "tuned", 1, 0.0103), result("C", "tuned", 1, 0.02)])
    assert "A tuned is the fastest, tied within noise with B\n" in text


def test_two_versions_get_a_row_each_and_their_ratio():
    old, new = (
        result("A", "tuned", 1, seconds, asked_version=name, version=name) for name, seconds in (("1", 1), ("2", 2))
    )
    text = shown([old, new])
    assert "A 1  ms/step" in text and "A 2  ms/step" in text
    assert "A 2 takes 2.00× as long as 1 (tuned, 1 core; 95% interval 1.74 to 2.30)" in text


def test_a_disturbed_timing_is_marked_and_never_wins():
    noisy = result("A", "tuned", 1, 0.01, conditions=[Conditions(lost=[0.7] * 3)])
    text = shown([noisy, result("B", "tuned", 1, 0.02)])
    assert "~10.0" in text and "*20.0" in text and "Too noisy to rank: other programs took 70%" in text
    assert "fastest" not in shown([noisy])


def test_turns_settle_a_close_lead_and_stock_leads_a_comparison_of_versions():
    best = result("A", "tuned", 1, 0.0100, fingerprint=Fingerprint(system="", adapter="", interpreter=""))
    turns = [Pair(against=best.identity, rounds=[Turn(1.06, 1, 0)] * 6)] * 2
    assert "B tuned takes 1.06× as long" in shown([best, result("B", "tuned", 1, 0.0103, turns=turns)])
    text = shown([result("A", style, 1, 1, asked_version=name) for style in ("tuned", "stock") for name in "12"])
    assert text.index("(stock, 1 core") < text.index("(tuned, 1 core")


def test_a_users_own_model_is_shown_against_its_original_and_ends_with_the_answer():
    def cases(jax_seconds):
        styles = [("torch", "compiled", 0.3, 40), ("torch", "stock", 0.25, 0.25), ("torch", "original", 0.2, 0.2)]
        return [
            result(framework, style, threads, seconds, first_step_seconds=first)
            for framework, style, seconds, first in [("jax", "tuned", jax_seconds, 12 + jax_seconds), *styles]
            for threads in (1, 2)
        ]

    text = shown(cases(0.1))
    rows = [line.split()[:4] for line in text.splitlines() if line.startswith(("torch", "jax"))]
    assert rows[:3] == [
        ["torch", "original", "200", "1.00×"],
        ["torch", "compiled", "300", "0.667×"],
        ["jax", "tuned", "*100", "2.00×"],
    ]
    assert " ".join(text.split()).endswith(
        "On 2 cores, jax tuned is the fastest, at 2.00× the speed of the original. "
        "Its 12 s of compiling have paid off after 120 steps."
    )
    assert "On 1 core, stay where you are" in shown(cases(0.195))

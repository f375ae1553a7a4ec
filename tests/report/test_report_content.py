import csv
import getpass
import itertools
import re
import shlex
import socket
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from made_up_runs import CARD, HOSTILE, everything, result, save, served, servings, suite, trainings
from markdown_it import MarkdownIt
from msgspec.structs import replace
from PIL import Image

from samestep import catalog
from samestep.cli.main import make_parser
from samestep.errors import BadInput
from samestep.reading import read_toml
from samestep.report.sections.frameworks import lines_of_code
from samestep.report.site import write_report
from samestep.results.records import Conditions, Extraction
from samestep.results.runs import load_run


@pytest.fixture
def report(tmp_path):
    """The Markdown, without links, of runs given as results or as results and `save`'s settings."""

    def write(*runs, names=(), prices=None):
        runs = [run if isinstance(run, tuple) else (run, {}) for run in runs]
        files = [
            save(tmp_path / f"{day}.json", results, **{"day": day} | settings)
            for day, (results, settings) in enumerate(runs, 1)
        ]
        loaded = list(map(load_run, files))
        write_report(
            loaded, tmp_path / "site", {run.datetime: name for run, name in zip(loaded, names, strict=False)}, prices
        )
        return re.sub(r"\[(.*?)\]\(evidence.*?\)", r"\1", (tmp_path / "site/report.md").read_text())

    return write


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_report([load_run(file) for file in everything(folder)], folder / "site")
    return folder / "site"


def on_cores(*times):
    return [result(ms=ms, threads=2**power) for power, ms in enumerate(times)]


@pytest.mark.parametrize(
    ("results", "sentence"),
    [
        (
            [result("torch", 3), result("jax", 2), result("jax", 2.5, style="stock")],
            "**JAX** is the fastest on 1 core, at 2.00 ms a step (tuned). PyTorch takes 1.50× as long.",
        ),
        (
            [result("torch", 2.1), result("jax", 2), result("numpy", 4)],
            "**JAX and PyTorch** tie for fastest on 1 core, at best 2.00 ms a step (tuned). NumPy takes 2.00× as long.",
        ),
        ([result()], "**JAX** alone was timed"),
        ([result(status="failed", reason="it crashed")], "No case was timed."),
        ([result(), result("torch", status="failed", reason="it crashed")], "1 case of PyTorch failed."),
        (on_cores(8, 4, 2), "Cores still pay at 4, the most tried: JAX tuned is 4.00× as fast as on 1 core."),
        (on_cores(8, 4, 3.9, 3.8), "after 2, where JAX tuned is 2.00× as fast as on 1 core. On 8 cores it ties with 2"),
        (on_cores(8, 8, 4), "Cores still pay at 4"),
        (on_cores(2, 4), "More cores don't pay: on 2 cores, JAX tuned takes 2.00× as long as on 1 core."),
        (on_cores(2, 4), "JAX on 1 core is faster still, at 2.00 ms."),
        (
            [*on_cores(8, 4), result("torch", 1, device="gpu", threads=2)],
            "On the GPU, PyTorch is 4.00× as fast as JAX on 2 cores.",
        ),
        (
            [result(ms=2), result(ms=6, nodes=2, link="1gbit")],
            "On 2 nodes × 1 core (emulated), JAX takes 3.00× as long as on 1 core.",
        ),
        ([result(ms=2), result(ms=1, nodes=2)], "On 2 nodes × 1 core, JAX is 2.00× as fast as on 1 core."),
        ([result(ms=1), result(ms=5, style="stock")], "tuning makes JAX 5.00× as fast."),
        ([result(ms=1), result(ms=1.05, style="stock")], "Stock and tuned tie in JAX."),
        ([result(ms=2), result(ms=1, style="stock")], "Stock is the faster in JAX."),
        (suite(["lr"]), "tuning gains between 1.50× (JAX) and 3.50× (PaddlePaddle)."),
    ],
)
def test_the_answers_follow_from_the_timings(report, results, sentence):
    assert sentence in report(results).partition("## Timings")[0]


def test_behind_a_frozen_body_the_whole_training_is_ranked(report):
    stage = Extraction(examples=10, decode_seconds=1, seconds=30, waiting_seconds=0, projected=True, error=1e-6)
    text = report(
        [result("jax", 0.001, extraction=replace(stage, seconds=60)), result("torch", 0.002, extraction=stage)]
    )
    assert "**PyTorch** is the fastest on 1 core, at 30 s a training (tuned, projected). JAX takes 2.00×" in text


def test_empty_cells_give_their_reason_and_projections_are_marked(report):
    refused = result("numpy", threads=2, status="unsupported", reason="no threads")
    text = report([result(ms=1), result(ms=1, threads=2, projected=False), refused])
    assert "in all ≈ 4.7 s</sub> | **1.00 ms**<br><sub>±11% · in all 4.7 s" in text
    assert r"| <sub>not run</sub> | <sub>unsupported \[1\]</sub> |" in text
    assert r"\[1\] unsupported: no threads" in text


def test_machines_stand_side_by_side_and_are_ranked_apart(report):
    text = report(
        [result("jax", 1), result("torch", 2)], ([result("jax", 30), result("torch", 10)], {"processor": "B"})
    )
    assert "**JAX** is the fastest on 1 core, at 1.00 ms a step (tuned). PyTorch takes 2.00×" in text
    assert "**PyTorch** is the fastest on 1 core, at 10.0 ms a step (tuned). JAX takes 3.00×" in text
    assert re.search(r"\| JAX \| 1.00 ms<br>.* \| 30.0 ms<br>", text.partition("## Machines")[2])
    assert "## History" not in text


def test_another_gpu_makes_another_machine(report):
    cards = CARD, replace(CARD, card="Other GPU")
    text = report(*([result(name, device="gpu", gpu=card)] for name, card in zip(("jax", "torch"), cards, strict=True)))
    assert text.count("alone was timed on the GPU") == 2


def test_the_newest_run_counts_and_older_ones_are_history(report):
    text = report(([result(ms=1)], {"day": 9}), ([result(ms=5), result("torch", 3)], {"day": 2}))
    assert "**JAX** is the fastest on 1 core, at 1.00 ms" in text
    assert "These come from 2 runs." in text
    assert re.search(r"2026-03-09.* 1.00 ms.*\n.*2026-03-02.* 5.00 ms", text.partition("## History")[2])


def test_a_training_adds_curves_without_replacing_the_timings(report):
    text = report([result(ms=7)], (trainings(), {"mode": "train"}))
    assert "alone was timed on 1 core, at 7.00 ms" in text
    assert "| 0.8800 | 0.0357 |" in text.partition("## Training")[2]


def test_a_run_without_cases_still_makes_a_report(report):
    assert "0 verified timings" in report([])


def test_the_pictures_have_stable_names_and_stand_alone(site):
    names = "energy gpu-memory history limit memory scaling serving speed start-up training tuning"
    assert sorted(file.stem for file in site.glob("pictures/*[a-z].svg")) == names.split()
    page, markdown = ((site / name).read_text() for name in ("index.html", "report.md"))
    assert all(f"](pictures/{name}.svg)" in markdown for name in names.split())
    for file in site.glob("pictures/*"):
        picture = ElementTree.parse(file).getroot()
        assert "Made-up CPU" in "".join(picture.itertext())
        assert not picture.findall(".//{*}img")
        assert f'href="pictures/{file.name}"' in page


def test_every_chart_shows_its_text_outside_a_browser(site, tmp_path):
    """Dark on white, where librsvg has set the words of its title."""
    for file in [*site.glob("pictures/*[a-z].svg"), site / "pictures/speed-1.svg"]:
        for kind in ("pdf", "png"):
            subprocess.run(["rsvg-convert", "-f", kind, "-o", tmp_path / f"chart.{kind}", file], check=True)
        text = subprocess.run(["pdftotext", "-raw", tmp_path / "chart.pdf", "-"], capture_output=True, text=True).stdout
        title = ElementTree.parse(file).findtext("{*}title")
        assert all(each.replace(" ", "") in text.replace(" ", "") for each in (title, "JAX", "Made-up CPU")), file.name
        pixels = np.asarray(Image.open(tmp_path / "chart.png").convert("L"))
        assert np.median(pixels) == 255 and (pixels[20:42, 24:200] < 80).mean() > 0.05, file.name


def test_an_earlier_reports_charts_go_and_the_users_own_stay(report, tmp_path):
    report(suite(["lr", "lenet"]))
    (tmp_path / "site/pictures/logo.svg").touch()
    report([result()])
    assert {file.stem for file in tmp_path.glob("site/pictures/*")} == {
        "logo",
        "memory",
        "speed",
        "speed-1",
        "start-up",
    }


def test_every_link_finds_its_evidence(site):
    page, markdown, evidence = ((site / name).read_text() for name in ("index.html", "report.md", "evidence.md"))
    anchors = re.findall(r'id="(case-\w+)"', page)
    assert len(anchors) == len(set(anchors))
    assert anchors == re.findall(r'id="(case-\w+)"', evidence)
    assert set() < set(re.findall(r"#(case-\w+)", page + markdown + (site / "results.csv").read_text())) <= set(anchors)


@pytest.mark.parametrize("name", ["report.md", "evidence.md"])
def test_names_stay_text_in_markdown(site, name):
    blocks = MarkdownIt("commonmark").enable("table").parse((site / name).read_text())
    inline = [token for block in blocks for token in block.children or ()]
    assert any(re.sub("[\n\x07]", " ", HOSTILE) in token.content for token in inline if token.type == "text")
    assert all(token.attrs["href"].startswith(("evidence.md", "re")) for token in inline if token.type == "link_open")
    tags = {re.match(r"</?(\w+)", token.content)[1] for token in inline if token.type == "html_inline"}
    assert tags <= {"a", "br", "sub"}
    assert not {token.type for token in inline} & {"em_open", "code_inline"}


def test_the_csv_has_every_case_and_no_formula(site):
    with (site / "results.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert len(rows) == 3 * len(suite()) + len(trainings()) + len(servings()) + len(suite(["lr"])) + 2
    assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple("=+-@"))]
    timed = next(row for row in rows if row["framework"] == "'" + HOSTILE.replace("\x07", " "))
    assert float(timed["step_seconds_low"]) < float(timed["step_seconds"]) == 0.001 < float(timed["step_seconds_high"])
    assert f"--model={HOSTILE}".replace("\x07", " ") in shlex.split(timed["command"])


def test_the_command_repeats_how_the_case_was_run(report, tmp_path):
    report(([result(asked_version="0.9", nodes=2, link="10gbit", samples=[[1.0]] * 3, recipe="r")], {"mode": "full"}))
    (command,) = re.findall("^samestep .*", (tmp_path / "site/evidence.md").read_text(), re.MULTILINE)
    given = make_parser().parse_args(shlex.split(command)[1:])
    assert (given.framework, given.nodes, given.link) == (["jax==0.9"], ["2"], "10gbit")
    assert (given.repeat, given.recipe, given.full) == ("3", "r", True)


def test_nothing_names_the_host_the_user_or_a_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGNAME", "somebody")
    secrets = socket.gethostname(), getpass.getuser(), f"{Path.home()}/", str(tmp_path)
    message = f"{secrets[1]} on {secrets[0]} can't read {secrets[2]}data/x.csv"
    results = [result(notes=[message]), result("torch", status="failed", reason=message)]
    write_report([load_run(save(tmp_path / "0001_somebody.json", results))], tmp_path / "site")
    text = "".join(file.read_text() for file in tmp_path.glob("site/**/*.*"))
    assert "x.csv" in text
    assert not [secret for secret in secrets[1:] if secret in text]
    assert f"on {secrets[0]} can" not in text


def test_the_overview_has_bundled_facts_and_code_and_admits_what_it_lacks(report):
    text = report([result("numpy", install_bytes=60_000_000, install_seconds=2.0), result("mine")])
    assert "| NumPy | C | Python |" in text
    assert "| 60.0 MB | 2 s |" in text
    assert "| <sub>not measured</sub> | <sub>not measured</sub> | 1 s |" in text
    assert (Path(__file__).parents[2] / "frameworks/numpy/tuned.py").read_text().splitlines()[0] in text
    assert "without facts or code here: mine." in text


def test_lines_of_code_leave_out_prose():
    assert lines_of_code('"""About\nthis."""\n\n# why\ndef f():\n    """What."""\n    return "#"  # how\n') == 2


def test_a_disturbed_timing_is_no_winner_and_says_why(report):
    def disturbed(**fields):
        quiet = result(**fields)
        return replace(quiet, conditions=[Conditions(lost=[0.7] * len(rounds)) for rounds in quiet.samples])

    text = report([disturbed(framework="torch", ms=1), result("jax", ms=5), result("numpy", ms=20)])
    assert "**JAX** is the fastest" in text and "Too noisy to rank: other programs took 70%" in text
    assert "No case can be ranked" in report([disturbed(threads=threads) for threads in (1, 2)])


def test_the_users_model_leads_with_what_the_winner_does_and_the_command_for_its_code(report):
    own = {"model": "net.make", "model_source": "net.py:make", "added_packages": ["transformers"]}
    recipe = {"recipe": "fast", "recipe_about": "one program", "changes": ["Images have their channels last"]}
    text = report([result(), result("torch", 9, style="original", **own), result("jax", 3, **own, **recipe)])
    first = text.split("### ")[1]
    assert "JAX tuned is the fastest, at 3.00× the speed of the original" in first
    assert "the recipe fast: one program. Images have their channels last." in first
    given = make_parser().parse_args(shlex.split(re.search("` (samestep .*) `", first)[1])[1:])
    assert (given.command, given.model, vars(given)["with"]) == ("export", ["net.py:make"], ["transformers"])
    assert text.index("Original is your own") < text.index("Tuned is the") < text.index("## Answers")
    assert (
        "Stock is the model" not in text and "### lenet · " + read_toml(catalog.models()["lenet"])["about"][:9] in text
    )


def test_the_gpus_winner_is_the_fastest(report):
    gpu = {"device": "gpu", "gpu": replace(CARD, shared=True)}
    text = report([result("jax", 20), result("torch", 40), result("jax", 5, **gpu), result("torch", 1, **gpu)])
    first, second = re.findall(r"- \*\*(\w+)\*\* is the fastest on (the GPU|1 core)", text)
    assert (first, second) == (("PyTorch", "the GPU"), ("JAX", "1 core"))
    assert "Another program used the GPU" in text.partition("## Timings")[0]


def test_a_caution_follows_its_number_everywhere(report, tmp_path):
    text = report([result("jax", 1, pinned=False)], [result("torch", 2)])
    assert "These come from 2 runs" in text.partition("## Timings")[0]
    assert all("weren't pinned" in (tmp_path / "site" / name).read_text() for name in ("evidence.md", "results.csv"))


def test_any_two_cases_get_a_verdict_and_their_whiskers_agree(report, tmp_path):
    text = report([result("jax", 1), result("torch", 2), result("numpy", 2.1), result("paddle", 2.45)])
    rows = re.findall(r"\| \d\\\. (\w+) tuned \|(.*)", text.partition("## Any two cases")[2])
    assert rows[2:] == [("NumPy", " 2.10× | <sub>tie</sub> |  |"), ("PaddlePaddle", " 2.45× | 1.23× | 1.17× |")]
    whiskers = re.findall(r'd="M([\d.]+) [\d.]+H([\d.]+)"', (tmp_path / "site/pictures/speed.svg").read_text())
    _, torch, numpy, paddle = ([float(end) for end in each] for each in whiskers)
    assert paddle[1] < numpy[0] < torch[0] < numpy[1]


def test_every_case_has_a_history(report):
    def cases(ms):
        return [result(threads=2), result(ms=2), result(ms=ms, style="stock")]

    assert re.search(r"\| 15.0 ms.*\n.*\| 5.00 ms", report(cases(5), cases(15)).partition("## History")[2])


def test_versions_differ_in_colour_axes_have_names_and_a_long_name_leaves_the_place(report, tmp_path):
    versions = itertools.product(("0.9", "0.10"), (1, 2))
    report([result(asked_version=each, threads=threads, model="m" * 80) for each, threads in versions])
    picture = ElementTree.parse(tmp_path / "site/pictures/scaling.svg")
    assert len({line.get("stroke") for line in picture.findall(".//{*}polyline")}) == 2
    texts = [each.text for each in picture.findall(".//{*}text")]
    assert {"cores", "speed-up"} <= set(texts) and any(each.endswith("· against 1 core") for each in texts)


def test_named_machines_are_compared_by_speed_and_by_cost(report):
    small, large = {"processor": "A"}, {"processor": "B"}
    runs = ([result(ms=100)], small), ([result("torch", 25)], large)
    runs += (
        ([served(ms=8, batch=32), served(ms=1)], small | {"mode": "infer"}),
        ([served(ms=1, batch=32)], large | {"mode": "infer"}),
    )
    text = report(*runs, names=["small", "large"], prices={"small": 0.36, "large": 1.8})
    assert "**large** is the fastest, at 25.0 ms with PyTorch tuned on 1 core. small takes 4.00× as long" in text
    assert "**small** is the cheapest, at 0.0468 with JAX tuned. large costs 1.25× as much." in text  # 468 s
    assert "**large** is the cheapest, at 0.0156 with onnxruntime tuned. small costs 1.60× as much." in text  # 31 s
    assert "**B** is the fastest, at 25.0 ms" in report(*runs)
    with pytest.raises(BadInput, match="machine called 'tiny'"):
        report(*runs, prices={"tiny": 1})
    with pytest.raises(BadInput, match="different hardware"):
        report(*runs, names=["one", "one"])


def test_serving_has_its_tails_and_the_answer_to_a_latency(report):
    text = report((servings(), {"mode": "infer", "max_latency_seconds": 0.001}))
    assert "# Serving speed" in text and "## Timings" not in text and " ms a call (tuned)" in text
    assert "Within a p99 of 1 ms, openvino tuned on 2 cores at batch 8 serves the most" in text
    assert "p95 0.420, p99 0.525 ms" in text

"""Reads the command line, and turns errors into one line and an exit status."""

import argparse
import importlib
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from samestep import options
from samestep.errors import BadInput, unknown
from samestep.options import Option
from samestep.results.units import printable


@dataclass(frozen=True)
class Command:
    """`module` has `main(given) -> int`, which takes the options by name."""

    module: str
    help: str
    options: tuple[Option, ...]
    runs: str = ""  # the help for RUN..., where the command takes saved runs
    actions: tuple[str, ...] = ()  # one of which follows the command's name


JSON = Option("--json", "FILE", "also write the results to this file")

COMMANDS = {
    "run": Command("run", "verify and time cases", (*options.SELECT, *options.RUN, JSON, *options.SAVING)),
    "verify": Command(
        "verify", "check that cases compute what the reference does", (*options.SELECT, options.SERVING, JSON)
    ),
    "train": Command(
        "run",
        "whole trainings: curves, accuracy, prediction speed",
        (*options.SELECT, *options.TRAIN, JSON, *options.SAVING),
    ),
    "infer": Command(
        "run",
        "verify and time predictions: latency, throughput",
        (*options.ONE_NODE, *options.INFER, JSON, *options.SAVING),
    ),
    "export": Command(
        "export",
        "write a framework's fastest recipe for a model as a project of its own",
        (
            *(each for each in options.ONE_NODE if each.name not in ("style", "container")),
            options.RECIPE,
            Option("--output", "DIR", "a new or empty folder"),
            Option("--explain", None, "also measure what each rewrite and setting is worth"),
        ),
    ),
    "compare": Command(
        "compare",
        "say which cases of saved runs got faster or slower",
        (Option("--benchmark-compare-fail", "LIMIT", "exit with 1 beyond this limit, such as median:10%%", True),),
        runs="a saved run's file, number or name; the first is the baseline",
    ),
    "report": Command(
        "report",
        "a static site, Markdown and CSV from saved runs",
        (
            Option("--output", "DIR", "where the report goes (default: report/)"),
            Option("--machine", "RUN=NAME", "include this run, and give its machine a name", repeatable=True),
            Option(
                "--price", "NAME=PER_HOUR", "of that machine, for the costs of training and serving", repeatable=True
            ),
        ),
        runs="a saved run's file, number or name (default: the newest)",
    ),
    "doctor": Command(
        "doctor",
        "try each framework on each device, and explain what fails",
        (options.FRAMEWORK, options.DEVICE, options.PYTHON, options.ENV, options.DEADLINE),
    ),
    "list": Command(
        "listing",
        "frameworks, models and datasets; with --model, its shapes and sizes",
        (options.MODEL, options.WITH, options.DATA, options.LABEL, options.PYTHON, options.ENV),
    ),
    "env": Command(
        "env",
        "list, install or remove the frameworks' virtual environments",
        (
            options.FRAMEWORK,
            options.DEVICE,
            Option("--outdated", None, "list or remove only those that no run would use"),
            Option("--all", None, "remove every one"),
        ),
        actions=("list", "install", "remove"),
    ),
    "image": Command(
        "image",
        "build or list the frameworks' container images",
        (options.FRAMEWORK, options.DEVICE, options.WITH),
        actions=("build", "list"),
    ),
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}; see `{self.prog} --help`")


def make_parser() -> Parser:
    about = "Time one model in several frameworks, after proving that each computed the same training steps."
    parser = Parser(prog="samestep", description=about, allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, command in COMMANDS.items():
        several = not command.runs and any(option.repeatable for option in command.options)
        epilog = (
            "An option that takes names or numbers can be repeated, or given several with commas." if several else ""
        )
        subparser = commands.add_parser(
            name, help=command.help, description=command.help, epilog=epilog, allow_abbrev=False
        )
        if command.actions:
            subparser.add_argument("action", choices=command.actions)
        if command.runs:
            subparser.add_argument("runs", nargs="*", metavar="RUN", help=command.runs)
        for option in command.options:
            short = ["-o"] if option.flag == "--output" else []
            option.declare(partial(subparser.add_argument, *short))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        if sys.platform == "win32":
            raise BadInput("Windows is not supported; run samestep inside WSL 2, or use its container images")
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)  # end like Ctrl-C, and tidy up
        parser = make_parser()
        given, others = parser.parse_known_args(arguments)
        if not given.command:
            parser.parse_args(arguments)
            parser.print_help()
            return 0
        command = COMMANDS[given.command]
        for word in others:
            flag = word.partition("=")[0]
            if flag.startswith("--benchmark-") and options.STORAGE in command.options:
                raise options.refusal(flag)
            raise unknown("option", word, [option.flag for option in command.options])
        return importlib.import_module(f"samestep.cli.{command.module}").main(vars(given))
    except (BadInput, OSError) as error:
        print(f"samestep: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130

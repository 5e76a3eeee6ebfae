"""Flags that several commands share."""

import argparse
from pathlib import Path
from typing import Any


def add_command(
    commands: Any, name: str, run: str, about: str, on_interrupt: str = ""
) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=about, description=f"{about[0].upper()}{about[1:]}."
    )
    parser.set_defaults(run=run, on_interrupt=on_interrupt)
    return parser


def input_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="a file, a folder or a quoted glob, on disk or at s3://",
    )
    parser.add_argument(
        "--list",
        type=Path,
        metavar="FILE",
        help="a path on each line, or a table with the columns recording and id",
    )
    parser.add_argument(
        "--pseudonym-key",
        type=Path,
        metavar="FILE",
        help="replace each id with its HMAC under the key in this file",
    )
    read_flags(parser)


def read_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for files that don't state them")
    group.add_argument("--rate", type=float, metavar="HZ")
    group.add_argument("--unit", help="mV, uV, or a step such as 4.88uV")
    group.add_argument("--leads", metavar="I,II,...", help="every channel, in order")


def group_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--group-by", metavar="COLUMN", help="also summarise each value of this column"
    )
    parser.add_argument(
        "--table", type=Path, metavar="FILE", help="the table that has it; default: the --list"
    )
    parser.add_argument(
        "--id-column", metavar="COLUMN", help="its column of ids; default: id, or else recording"
    )


def engine_flags(parser: argparse.ArgumentParser, *, may_be_remote: bool) -> None:
    on_server = "; with --server, a name or a digest" if may_be_remote else ""
    parser.add_argument(
        "--model", metavar="PATH", help=f"a bundle; default: the shipped model{on_server}"
    )
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--threads", type=whole_number, metavar="N", help="default: every core")
    if may_be_remote:
        parser.add_argument("--server", metavar="HOST:PORT", help="work there rather than here")


def whole_number(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def seed(text: str) -> int:
    return 0 if text == "0" else whole_number(text)

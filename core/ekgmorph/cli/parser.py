"""Every command and flag. Nothing heavy is imported here, so `--help` is instant."""

import argparse
import os
from pathlib import Path
from typing import Any

import msgspec

from ekgmorph.jobs.settings import Settings, variable

_RESUMES = "; repeat the command to go on from where it stopped"
_SHARED_SETTINGS = ("redis_url", "store", "models")
_SERVICE_SETTINGS = (
    "listen",
    "archive_roots",
    "retention_hours",
    "max_queued_chunks",
    "chunk_morphs",
    "trust_redis",
)
_WORKER_SETTINGS = ("device", "threads", "lease_seconds", "chunk_morphs")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from ekgmorph import __version__

        print(f"ekgmorph {__version__}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ekgmorph",
        description="Shows what an EKG model sees. A research tool, not a diagnostic device.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    demo = _command(commands, "demo", "demo:demo", "run the whole product on a real EKG")
    demo.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder here")
    demo.add_argument("--model", metavar="PATH", help="a bundle; default: the shipped model")

    _add_morph(commands)
    _add_explaining(commands)
    predict = _command(
        commands, "predict", "scoring:predict", "print each recording's scores as CSV"
    )
    _input_flags(predict)
    _engine_flags(predict, may_be_remote=True)

    train = _command(commands, "train", "training:train", "train a model bundle", _RESUMES)
    train.add_argument("config", type=Path, metavar="CONFIG.toml")
    train.add_argument("--out", type=Path, metavar="DIR", help="overrides the file's `out`")
    train.add_argument("--device", help="auto, cpu, cuda or cuda:N; overrides the file's `device`")

    evaluate = _command(
        commands, "evaluate", "scoring:evaluate", "measure a model on labelled data"
    )
    evaluate.add_argument(
        "labels",
        type=Path,
        metavar="LABELS.csv",
        help="with the columns recording, patient (optional) and any outcomes",
    )
    evaluate.add_argument(
        "--recordings", type=Path, metavar="DIR", help="default: the table's folder"
    )
    evaluate.add_argument(
        "--split", metavar="NAME", help="only the rows with this in the column `split`"
    )
    evaluate.add_argument(
        "--direction",
        choices=["population", "gradient", "riemannian"],
        help="morph in this one only, with no controls",
    )
    evaluate.add_argument("--no-morphs", action="store_true", help="accuracy only")
    _read_flags(evaluate)
    _engine_flags(evaluate, may_be_remote=False)

    models = _command(
        commands, "models", "models:models", "describe a bundle, or a server's models"
    )
    models.add_argument("action", nargs="?", choices=["list"], default="list")
    models.add_argument("--model", metavar="PATH", help="a bundle; default: the shipped model")
    models.add_argument("--server", metavar="HOST:PORT")
    _add_jobs(commands)

    serve = _command(commands, "serve", "processes:serve", "run the gRPC service")
    _setting_flags(serve, *_SHARED_SETTINGS, *_SERVICE_SETTINGS)
    worker = _command(commands, "worker", "processes:worker", "run a worker for one device")
    _setting_flags(worker, *_SHARED_SETTINGS, *_WORKER_SETTINGS)
    up = _command(commands, "up", "processes:up", "run a private Redis, the service and workers")
    up.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        default=Path("ekgmorph-data"),
        help="where jobs are kept; default: %(default)s",
    )
    up.add_argument(
        "--workers",
        type=_count,
        metavar="N",
        help="default: one for each GPU, or else for each core",
    )
    _setting_flags(up, "store", "models", *_SERVICE_SETTINGS[:-1], "device", "lease_seconds")
    return parser


def _command(
    commands: Any, name: str, run: str, about: str, on_interrupt: str = ""
) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=about, description=f"{about[0].upper()}{about[1:]}."
    )
    parser.set_defaults(run=run, on_interrupt=on_interrupt)
    return parser


def _add_morph(commands: Any) -> None:
    morph = _command(
        commands, "morph", "morphing:morph", "morph recordings into a result folder", _RESUMES
    )
    _input_flags(morph)
    morph.add_argument(
        "--outcome",
        action="append",
        required=True,
        metavar="NAME",
        help="repeat it, or use commas, for several",
    )
    target = morph.add_mutually_exclusive_group(required=True)
    target.add_argument(
        "--to", metavar="TARGET", help="high, low, a percentile such as p85, or a number"
    )
    target.add_argument("--by", type=float, metavar="CHANGE", help="in the outcome's unit")
    morph.add_argument("--out", type=Path, required=True, metavar="DIR")
    morph.add_argument(
        "--from",
        dest="cohort",
        default="",
        metavar="p10:p20",
        help="only beats that score between these reference percentiles",
    )
    morph.add_argument("--frames", type=int, metavar="N", help="default: 17")
    morph.add_argument("--direction", help="population (the default), gradient or riemannian")
    morph.add_argument("--hold", action="append", metavar="NAME", help="outcomes to keep fixed")
    morph.add_argument("--keep-leads", metavar="V1,V2", help="leads to leave unchanged")
    morph.add_argument(
        "--keep-ms",
        metavar="START:END",
        help="times to leave unchanged, from the middle of the QRS: --keep-ms=-60:60",
    )
    morph.add_argument("--every-beat", action="store_true", help="rather than the median beat")
    _group_flags(morph)
    _engine_flags(morph, may_be_remote=True)


def _add_explaining(commands: Any) -> None:
    report = _command(commands, "report", "explaining:report", "write a result folder's HTML page")
    explain = _command(
        commands, "explain", "explaining:explain", "print each morph's evidence as CSV"
    )
    export = _command(
        commands, "export", "exporting:export", "lay morphs onto their recordings, as new files"
    )
    for parser in (report, explain, export):
        parser.add_argument("results", type=Path, metavar="RESULTS", help="a result folder")
        parser.add_argument("--outcome", metavar="NAME", help="if the folder has several")
        _engine_flags(parser, may_be_remote=True)
    for parser in (report, explain):
        parser.add_argument(
            "--patients",
            type=Path,
            metavar="FILE",
            help="a table with the columns patient, and id or recording, for intervals by patient",
        )
        parser.add_argument(
            "--pseudonym-key", type=Path, metavar="FILE", help="if the run was given one"
        )
    report.add_argument("--out", type=Path, metavar="FILE", help="default: RESULTS/report.html")
    report.add_argument(
        "--id", action="append", default=[], help="a morph to show; may be repeated"
    )
    explain.add_argument("--group", help="only this group's morphs")
    explain.add_argument("--summary", action="store_true", help="the cohort's means and intervals")
    _input_flags(export)
    export.add_argument("--out", type=Path, required=True, metavar="DIR")
    export.add_argument("--format", choices=["wfdb", "csv"], default="wfdb")
    export.add_argument("--frame", type=int, default=-1, metavar="N", help="default: the last")


def _add_jobs(commands: Any) -> None:
    jobs = commands.add_parser("jobs", help="list, watch, cancel, delete and fetch a server's jobs")
    actions = jobs.add_subparsers(title="actions", metavar="ACTION", required=True)
    for name, about in {
        "list": "list jobs, newest first",
        "watch": "show a job's progress until it ends",
        "cancel": "stop a job",
        "delete": "remove a job with its inputs and results",
        "fetch": "write a job's result folder",
    }.items():
        action = _command(
            actions, name, f"jobs:{name}_jobs" if name == "list" else f"jobs:{name}", about
        )
        default = os.environ.get("EKGMORPH_SERVER") or Settings().listen
        action.add_argument(
            "--server",
            default=default,
            metavar="HOST:PORT",
            help="or EKGMORPH_SERVER; default: %(default)s",
        )
        if name != "list":
            action.add_argument("id", metavar="JOB")
        if name == "fetch":
            action.add_argument("--out", type=Path, required=True, metavar="DIR")
            _group_flags(action)


def _input_flags(parser: argparse.ArgumentParser) -> None:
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
    _read_flags(parser)


def _read_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for files that don't state them")
    group.add_argument("--rate", type=float, metavar="HZ")
    group.add_argument("--unit", help="mV, uV, or a step such as 4.88uV")
    group.add_argument("--leads", metavar="I,II,...", help="every channel, in order")


def _group_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--group-by", metavar="COLUMN", help="also summarise each value of this column"
    )
    parser.add_argument(
        "--table", type=Path, metavar="FILE", help="the table that has it; default: the --list"
    )
    parser.add_argument(
        "--id-column", metavar="COLUMN", help="its column of ids; default: id, or else recording"
    )


def _engine_flags(parser: argparse.ArgumentParser, *, may_be_remote: bool) -> None:
    on_server = "; with --server, a name or a digest" if may_be_remote else ""
    parser.add_argument(
        "--model", metavar="PATH", help=f"a bundle; default: the shipped model{on_server}"
    )
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--threads", type=_count, metavar="N", help="default: every core")
    if may_be_remote:
        parser.add_argument("--server", metavar="HOST:PORT", help="work there rather than here")


def _setting_flags(parser: argparse.ArgumentParser, *names: str) -> None:
    """Each flag stands in for its variable, and is checked with it."""
    fields = {field.name: field for field in msgspec.structs.fields(Settings)}
    for name in names:
        field = fields[name]
        default = f"; default: {field.default}" if field.default else ""
        about = f"{field.type.__metadata__[0].description} ({variable(name)}{default})"
        flags = [f"--{name.replace('_', '-')}", *(["--model"] if name == "models" else [])]
        kind: dict[str, Any] = (
            {"action": "store_const", "const": "true"}
            if field.default is False
            else {"metavar": "VALUE"}
        )
        parser.add_argument(*flags, dest=variable(name), help=about, **kind)


def _count(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)

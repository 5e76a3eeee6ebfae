"""Every command and flag. Nothing heavy is imported here, so `--help` is instant."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ekgmorph.cli.flags import (
    add_command,
    engine_flags,
    group_flags,
    input_flags,
    read_flags,
    seed,
    whole_number,
)
from ekgmorph.cli.server_parser import add_server_commands

_RESUMES = "; repeat the command to go on from where it stopped"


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

    demo = add_command(commands, "demo", "demo:demo", "run the whole product on a real EKG")
    demo.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder here")
    demo.add_argument("--model", metavar="PATH", help="a bundle; default: the shipped model")

    _add_morph(commands)
    _add_explaining(commands)
    predict = add_command(
        commands, "predict", "scoring:predict", "print each recording's scores as CSV"
    )
    input_flags(predict)
    engine_flags(predict, may_be_remote=True)

    train = add_command(commands, "train", "training:train", "train a model bundle", _RESUMES)
    train.add_argument("config", type=Path, metavar="CONFIG.toml")
    train.add_argument("--out", type=Path, metavar="DIR", help="overrides the file's `out`")
    train.add_argument("--device", help="auto, cpu, cuda or cuda:N; overrides the file's `device`")

    evaluate = add_command(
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
    read_flags(evaluate)
    engine_flags(evaluate, may_be_remote=False)

    _add_papers_commands(commands)
    add_server_commands(commands)
    return parser


def _add_morph(commands: Any) -> None:
    morph = add_command(
        commands, "morph", "morphing:morph", "morph recordings into a result folder", _RESUMES
    )
    input_flags(morph)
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
    group_flags(morph)
    engine_flags(morph, may_be_remote=True)


def _add_explaining(commands: Any) -> None:
    report = add_command(
        commands, "report", "explaining:report", "write a result folder's HTML page"
    )
    explain = add_command(
        commands, "explain", "explaining:explain", "print each morph's evidence as CSV"
    )
    export = add_command(
        commands, "export", "exporting:export", "lay morphs onto their recordings, as new files"
    )
    for parser in (report, explain, export):
        parser.add_argument("results", type=Path, metavar="RESULTS", help="a result folder")
        parser.add_argument("--outcome", metavar="NAME", help="if the folder has several")
        engine_flags(parser, may_be_remote=True)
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
    input_flags(export)
    export.add_argument("--out", type=Path, required=True, metavar="DIR")
    export.add_argument("--format", choices=["wfdb", "csv"], default="wfdb")
    export.add_argument("--frame", type=int, default=-1, metavar="N", help="default: the last")


def _add_papers_commands(commands: Any) -> None:
    reproduce = add_command(
        commands, "reproduce", "training:reproduce", "run one of the paper's experiments", _RESUMES
    )
    reproduce.add_argument("name", choices=["synthetic", "mnist", "ekg"])
    reproduce.add_argument("--out", type=Path, metavar="DIR", help="default: reproduce-NAME")
    reproduce.add_argument("--data", type=Path, metavar="DIR", help="MNIST's folder, or PTB-XL's")
    reproduce.add_argument("--seed", type=seed, default=0)
    reproduce.add_argument("--seeds", type=whole_number, metavar="N", help="for ekg; default: 3")
    reproduce.add_argument("--epochs", type=whole_number, metavar="N")
    reproduce.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")

    study = add_command(commands, "study", "studying:build", "build a blinded test for physicians")
    input_flags(study)
    study.add_argument("--outcome", required=True, metavar="NAME")
    study.add_argument("--out", type=Path, required=True, metavar="DIR")
    study.add_argument(
        "--trials",
        type=whole_number,
        default=25,
        metavar="N",
        help="for each of 4 kinds in 2 tasks; default: %(default)s",
    )
    study.add_argument("--feature", help="the outcome in readers' words, such as 'ST elevation'")
    study.add_argument("--seed", type=seed, help="default: a secret one, which the key records")
    engine_flags(study, may_be_remote=False)
    score = add_command(commands, "study score", "studying:score", "score readers' answers")
    score.add_argument("key", type=Path, metavar="KEY.json")
    score.add_argument("answers", type=Path, nargs="+", metavar="ANSWERS.json")


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    # `study` takes paths, so `score` cannot be an ordinary subcommand of it.
    is_scoring = list(words[:2]) == ["study", "score"]
    return build_parser().parse_args(["study score", *words[2:]] if is_scoring else words)

"""The commands that run a server, operate it, or ask it about jobs and models."""

import argparse
from pathlib import Path
from typing import Any

import msgspec

from ekgmorph.cli.flags import add_command, group_flags, whole_number
from ekgmorph.cli.import_parser import add_import
from ekgmorph.jobs.settings import DEFAULT_ADDRESS, Settings, variable

_SERVER_HELP = f"default: EKGMORPH_SERVER, or else {DEFAULT_ADDRESS}"
_SETTINGS = msgspec.structs.fields(Settings)


def add_server_commands(commands: Any) -> None:
    _add_models(commands)
    _add_jobs(commands)
    status = _operator_command(commands, "status", "status:status", "show queues, jobs and workers")
    status.add_argument("--server", metavar="HOST:PORT", help="ask a service rather than Redis")
    status.add_argument("--json", action="store_true")
    _add_callers(commands)

    _setting_flags(
        add_command(commands, "serve", "processes:serve", "run the gRPC service"), "serve"
    )
    worker = add_command(commands, "worker", "processes:worker", "run a worker for one device")
    _setting_flags(worker, "worker")
    up = add_command(commands, "up", "processes:up", "run a private Redis, the service and workers")
    _data_flag(up, "where jobs are kept")
    up.add_argument(
        "--workers",
        type=whole_number,
        metavar="N",
        help="default: one for each GPU, or else for each core",
    )
    _setting_flags(up, "up")


def _add_models(commands: Any) -> None:
    models = add_command(commands, "models", "models:models", "describe, import and serve models")
    actions = models.add_subparsers(title="actions", metavar="ACTION")
    listing = add_command(
        actions, "list", "models:models", "describe a bundle or a server's models"
    )
    for parser, default in ((models, None), (listing, argparse.SUPPRESS)):
        parser.add_argument(
            "--model", default=default, metavar="PATH", help="default: the shipped one"
        )
        parser.add_argument("--server", default=default, metavar="HOST:PORT")
    add_import(actions)
    add = _operator_command(actions, "add", "operating:add", "verify a bundle and start serving it")
    add.add_argument("bundle", type=Path, metavar="BUNDLE")
    add.add_argument("--default", action="store_true", help="for calls that name no model")
    back = _operator_command(actions, "rollback", "operating:rollback", "undo a model's last add")
    back.add_argument("name", metavar="NAME")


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
        action = add_command(
            actions, name, f"jobs:{name}_jobs" if name == "list" else f"jobs:{name}", about
        )
        action.add_argument("--server", metavar="HOST:PORT", help=_SERVER_HELP)
        if name != "list":
            action.add_argument("id", metavar="JOB")
        if name == "fetch":
            action.add_argument("--out", type=Path, required=True, metavar="DIR")
            group_flags(action)


def _add_callers(commands: Any) -> None:
    tokens = commands.add_parser("tokens", help="create, list and revoke API tokens")
    actions = tokens.add_subparsers(title="actions", metavar="ACTION", required=True)
    create = _operator_command(actions, "create", "operating:create_token", "print a new token")
    create.add_argument("caller", metavar="CALLER")
    _operator_command(actions, "list", "operating:list_tokens", "list the tokens' ids and callers")
    revoke = _operator_command(actions, "revoke", "operating:revoke_token", "stop a token working")
    revoke.add_argument(
        "which", metavar="ID_OR_CALLER", help="a caller stands for all their tokens"
    )

    callers = commands.add_parser("callers", help="set what each caller may do")
    actions = callers.add_subparsers(title="actions", metavar="ACTION", required=True)
    _operator_command(actions, "list", "operating:list_callers", "list the callers")
    change = _operator_command(actions, "set", "operating:set_caller", "change a caller's grant")
    change.add_argument("caller", metavar="CALLER", help="a token's caller, or a certificate's CN")
    change.add_argument("--roots", metavar="ROOT,...", help="within the service's archive roots")
    change.add_argument("--blocked", action=argparse.BooleanOptionalAction)
    for limit in ("calls-per-second", "job-inputs", "queued-inputs"):
        change.add_argument(f"--max-{limit}", type=whole_number, metavar="N")


def _operator_command(commands: Any, name: str, run: str, about: str) -> argparse.ArgumentParser:
    parser = add_command(commands, name, run, about)
    _setting_flags(parser, "operator")
    _data_flag(parser, "with no Redis URL, the folder of a running `ekgmorph up`")
    return parser


def _data_flag(parser: argparse.ArgumentParser, about: str) -> None:
    default = Path("ekgmorph-data")
    parser.add_argument(
        "--data", type=Path, metavar="DIR", default=default, help=f"{about}; default: {default}"
    )


def _setting_flags(parser: argparse.ArgumentParser, user: str) -> None:
    """Each flag stands in for its variable, and is checked with it."""
    for field in _SETTINGS:
        name, meta = field.name, field.type.__metadata__[0]
        if user in meta.extra["users"]:
            default = f"; default: {field.default}" if field.default else ""
            flags = [f"--{name.replace('_', '-')}", *["--model"] * (name == "models")]
            kind: dict[str, Any] = {"action": "store_const", "const": "true"}
            parser.add_argument(
                *flags,
                dest=variable(name),
                help=f"{meta.description} ({variable(name)}{default})",
                **(kind if field.default is False else {"metavar": "VALUE"}),
            )

"""The operator's commands, which go straight to Redis and the store."""

import getpass
import os
import sys
from argparse import Namespace
from datetime import UTC, datetime

import msgspec

from ekgmorph.archives.listing import absolute
from ekgmorph.cli.processes import flagged_variables
from ekgmorph.jobs.callers import Callers, Grant
from ekgmorph.jobs.checks import check_pairing
from ekgmorph.jobs.connections import connect_redis
from ekgmorph.jobs.fleet import Fleet
from ekgmorph.jobs.ledger import Ledger
from ekgmorph.jobs.local_stack import running_stack
from ekgmorph.jobs.registry import Registry
from ekgmorph.jobs.rollout import add_model, roll_back
from ekgmorph.jobs.settings import Settings, read_settings
from ekgmorph.jobs.store import Store
from ekgmorph.logs import also_audit_to, audit
from ekgmorph.model.bundle import read_bundle


def operator_variables(arguments: Namespace) -> dict[str, str]:
    """From flags, the environment or, failing both, a running `ekgmorph up`."""
    given = {**os.environ, **flagged_variables(arguments)}
    return given if given.get("EKGMORPH_REDIS_URL") else given | running_stack(arguments.data)


def create_token(arguments: Namespace) -> None:
    id_, token = _callers(arguments).create_token(arguments.caller)
    _audit(f"made the token {id_} for {arguments.caller}", token_id=id_)
    print("it is shown only this once:", file=sys.stderr)
    print(token)


def list_tokens(arguments: Namespace) -> None:
    for id_, token in sorted(_callers(arguments).tokens().items(), key=lambda x: x[1].created_s):
        print(
            f"{id_}  {datetime.fromtimestamp(token.created_s, UTC):%Y-%m-%d %H:%M}Z  {token.caller}"
        )


def revoke_token(arguments: Namespace) -> None:
    for id_ in _callers(arguments).revoke(arguments.which):
        _audit(f"revoked the token {id_}", token_id=id_)


def set_caller(arguments: Namespace) -> None:
    given = {name: getattr(arguments, name) for name in Grant.__struct_fields__}
    changes = {name: value for name, value in given.items() if value is not None}
    if "roots" in changes:
        changes["roots"] = tuple(
            absolute(x.strip()) for x in changes["roots"].split(",") if x.strip()
        )
    grant = _callers(arguments).change_grant(arguments.caller, **changes)
    _audit(f"{arguments.caller}: {_in_words(grant)}", caller=arguments.caller)


def list_callers(arguments: Namespace) -> None:
    callers = _callers(arguments)
    grants = {token.caller: Grant() for token in callers.tokens().values()} | callers.grants()
    for name, grant in sorted(grants.items()):
        print(f"{name}: {_in_words(grant)}")


def add(arguments: Namespace) -> None:
    bundle, settings = read_bundle(arguments.bundle), _settings(arguments)
    client, store = connect_redis(settings), Store(settings.store)
    check_pairing(Ledger(client), store)
    workers = add_model(
        bundle, store, Registry(client), Fleet(client), as_default=arguments.default
    )
    served = f"{bundle.manifest.name} is now {bundle.digest}"
    _audit(f"{served}; {workers} workers warmed it up", model=bundle.digest)


def rollback(arguments: Namespace) -> None:
    digest = roll_back(arguments.name, Registry(connect_redis(_settings(arguments))))
    now = digest or "the service's own bundle of that name, if it has one"
    _audit(f"{arguments.name} is now {now}", model=digest)


def _settings(arguments: Namespace) -> Settings:
    settings = read_settings(operator_variables(arguments))
    if settings.audit_log:
        also_audit_to(settings.audit_log)
    return settings


def _callers(arguments: Namespace) -> Callers:
    return Callers(connect_redis(_settings(arguments)))


def _audit(action: str, **values: object) -> None:
    """This also tells the operator, on standard error."""
    try:
        operator = getpass.getuser()
    except (KeyError, OSError):  # as in a container, whose user may have no name
        operator = str(os.getuid())
    audit(action, operator=operator, **values)


def _in_words(grant: Grant) -> str:
    limits = {k: v for k, v in msgspec.structs.asdict(grant).items() if k.startswith("max_") and v}
    words = [f"roots {', '.join(grant.roots) or 'none'}", *["blocked"] * grant.blocked]
    return "; ".join([*words, *(f"{name} {value:,}" for name, value in limits.items())])

"""`ekgmorph morph`."""

import sys
from argparse import Namespace
from pathlib import Path

from ekgmorph.archives.groups import GroupOf, no_groups, read_groups
from ekgmorph.archives.runs import run_here, run_on_server
from ekgmorph.cli.inputs import archive_from
from ekgmorph.errors import InputError, RecordingError
from ekgmorph.model.bundle import read_bundle
from ekgmorph.model.networks import load_networks
from ekgmorph.morph.request import listed_names, normal_course
from ekgmorph.results.opening import first_failures, read_manifest
from ekgmorph.results.plan import Options


def morph(arguments: Namespace) -> None:
    archive = archive_from(arguments)
    steering = ("to", "by", "frames", "direction", "hold", "keep_leads", "keep_ms")
    course = normal_course(**{x: v for x in steering if (v := getattr(arguments, x)) is not None})
    outcomes = listed_names(arguments.outcome)
    options = Options(outcomes, course, arguments.every_beat, arguments.cohort)
    group_of = groups_from(arguments, arguments.table or arguments.list, archive.pseudonym_key)

    if arguments.server:
        from ekgmorph.client.client import connect

        with connect(arguments.server) as client:
            job = run_on_server(
                client, arguments.model or "", archive, options, arguments.out, group_of
            )
        print(f"job {job.id} stays on the server until `ekgmorph jobs delete` removes it")
    else:
        networks = load_networks(read_bundle(arguments.model), arguments.device, arguments.threads)
        run_here(networks, archive, options, arguments.out, group_of)
    describe_results(arguments.out, grouped=bool(arguments.group_by))


def groups_from(arguments: Namespace, table: Path | None, pseudonym_key: bytes = b"") -> GroupOf:
    if not arguments.group_by and not arguments.table:
        return no_groups
    if not arguments.group_by or not table:
        raise InputError("--group-by and --table go together: a column, and the table that has it")
    return read_groups(table, arguments.id_column, arguments.group_by, pseudonym_key)


def describe_results(folder: Path, *, grouped: bool = False) -> None:
    """Print the counts. It is an error if every input failed."""
    manifest = read_manifest(folder)
    for name, outcome in manifest.outcomes.items():
        counts = ", ".join(f"{n:,} {status}" for status, n in outcome.summary.statuses.items() if n)
        print(f"{name}: {counts or 'no beat is in the cohort'}")
        if ungrouped := grouped and outcome.rows - sum(
            sum(g.statuses.values()) for g in outcome.groups.values()
        ):
            print(
                f"{name}: {ungrouped:,} rows are in no group, as their ids are not in the table",
                file=sys.stderr,
            )
    for id_, reason in first_failures(folder, 3):
        print(f"{id_!r} failed: {reason}", file=sys.stderr)
    print(f"wrote {folder}")
    outcomes = manifest.outcomes.values()
    if all(o.summary.statuses["failed"] == o.rows >= manifest.inputs for o in outcomes):
        raise RecordingError(f"every input failed; {folder / 'table.parquet'} has the reasons")

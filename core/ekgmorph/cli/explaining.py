"""`ekgmorph report` and `ekgmorph explain`."""

import contextlib
import csv
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ekgmorph.api import Model, load_model
from ekgmorph.archives.groups import GroupOf, no_groups, read_groups
from ekgmorph.cli.inputs import pseudonym_key_from
from ekgmorph.evidence.changes import Change, Quantity, summarise
from ekgmorph.results.morphs import Morphs
from ekgmorph.results.opening import open_results
from ekgmorph.tables.writing import as_cell, as_spreadsheet_text

if TYPE_CHECKING:
    from ekgmorph.client.client import Client

_EXPLAINED_AT_ONCE = 1024


def report(arguments: Namespace) -> None:
    from ekgmorph.report.page import write_report

    is_named = arguments.model or arguments.server
    with model_from(arguments) if is_named else contextlib.nullcontext() as model:
        page = write_report(
            arguments.results,
            arguments.out,
            outcome=arguments.outcome,
            ids=arguments.id,
            model=model,
            patient_of=_patients_from(arguments),
        )
    print(f"wrote {page}")


def explain(arguments: Namespace) -> None:
    morphs = open_results(arguments.results, arguments.outcome, group=arguments.group)
    patient_of = _patients_from(arguments)
    firsts = range(0, max(1, len(morphs)), _EXPLAINED_AT_ONCE)
    with model_from(arguments) as model:
        blocks = (morphs[first : first + _EXPLAINED_AT_ONCE] for first in firsts)
        explained = ((block, model.explain(block).quantities()) for block in blocks)
        if arguments.summary:
            _print_summary([quantities for _, quantities in explained], morphs, patient_of)
        else:
            _print_rows(explained)


@contextlib.contextmanager
def model_from(arguments: Namespace) -> Iterator["Model | Client"]:
    if arguments.server:
        from ekgmorph.client.client import connect

        with connect(arguments.server) as client:
            yield client
    else:
        yield load_model(arguments.model, arguments.device, threads=arguments.threads)


def _patients_from(arguments: Namespace) -> GroupOf:
    if not arguments.patients:
        return no_groups
    key = pseudonym_key_from(arguments) or b""
    return read_groups(arguments.patients, None, "patient", key, most=np.inf)


def _print_rows(explained: Iterator[tuple[Morphs, dict[str, Quantity]]]) -> None:
    table = csv.writer(sys.stdout, lineterminator="\n")
    for number, (morphs, quantities) in enumerate(explained):
        columns = {}
        for name, (change, pair) in quantities.items():
            if pair is None:
                columns[name] = change
            else:
                columns[f"{name}_before"], columns[f"{name}_after"] = pair.T
        if not number:
            table.writerow(["id", "beat", "status", *columns])
        values = np.stack(list(columns.values()), axis=1).tolist()
        for row, status, own in zip(morphs.rows, morphs.status, values, strict=True):
            table.writerow([as_spreadsheet_text(row.id), row.beat, status, *map(as_cell, own)])


def _print_summary(parts: list[dict[str, Quantity]], morphs: Morphs, patient_of: GroupOf) -> None:
    def joined(name: str) -> Quantity:
        changes, pairs = zip(*(part[name] for part in parts), strict=True)
        return Quantity(
            np.concatenate(changes), None if pairs[0] is None else np.concatenate(pairs)
        )

    patients = [patient_of(row.id) or f"{row.input} {row.id}" for row in morphs.rows]
    changes = summarise({name: joined(name) for name in parts[0]}, morphs, patients)
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["quantity", *Change._fields])
    table.writerows([name, *own[:2], *map(as_cell, own[2:])] for name, own in changes.items())

"""`ekgmorph predict` and `ekgmorph evaluate`."""

import csv
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence

from ekgmorph.archives.cutting import cut_in_batches
from ekgmorph.arrays import Floats
from ekgmorph.beats.rows import Row
from ekgmorph.beats.sources import ReadOptions
from ekgmorph.cli.inputs import archive_from
from ekgmorph.errors import RecordingError
from ekgmorph.model.bundle import read_bundle
from ekgmorph.model.networks import Networks, load_networks


def predict(arguments: Namespace) -> None:
    archive = archive_from(arguments)
    if arguments.server:
        from ekgmorph.client.client import connect

        with connect(arguments.server) as client:
            _print_scores(client.predict_rows(archive, model=arguments.model or ""))
    else:
        networks = _networks(arguments)
        batches = cut_in_batches(archive, networks.bundle.spec, processes=arguments.threads)
        _print_scores((batch.rows, networks.predict(batch.signal)) for batch in batches)


def evaluate(arguments: Namespace) -> None:
    from ekgmorph.evaluation.figures import figures_table
    from ekgmorph.evaluation.labelled import evaluate_table

    options = ReadOptions(arguments.rate, arguments.unit, arguments.leads)
    root = arguments.recordings or arguments.labels.parent
    figures, failed = evaluate_table(
        _networks(arguments), arguments.labels, root, options, arguments.split
    )
    print(figures_table(figures))
    if failed:
        print(
            f"\n{len(failed):,} recordings gave no beat, such as "
            f"{failed[0].id!r}: {failed[0].reason}"
        )


def as_spreadsheet_text(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return (
        f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else text
    )


def _networks(arguments: Namespace) -> Networks:
    return load_networks(read_bundle(arguments.model), arguments.device, arguments.threads)


def _print_scores(batches: Iterable[tuple[Sequence[Row], dict[str, Floats]]]) -> None:
    table = csv.writer(sys.stdout, lineterminator="\n")
    any_scored, reason = False, ""
    for index, (rows, scores) in enumerate(batches):
        if not index:
            table.writerow(["id", *scores, "flags", "reason"])
        for row, values in zip(rows, zip(*scores.values(), strict=True), strict=True):
            numbers = ["" if row.reason else f"{value:.6g}" for value in values]
            flags, reason = " ".join(row.flags), row.reason
            table.writerow(
                [as_spreadsheet_text(row.id), *numbers, flags, as_spreadsheet_text(reason)]
            )
            any_scored |= not reason
    if not any_scored:
        raise RecordingError(f"no input gave a beat: {reason}")

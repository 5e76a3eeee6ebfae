"""`ekgmorph predict` and `ekgmorph evaluate`."""

import csv
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence

from tqdm import tqdm

from ekgmorph.archives.cutting import cut_in_batches
from ekgmorph.arrays import Floats
from ekgmorph.beats.rows import Cutting, Row
from ekgmorph.beats.sources import ReadOptions
from ekgmorph.cli.inputs import archive_from
from ekgmorph.errors import RecordingError
from ekgmorph.model.bundle import read_bundle
from ekgmorph.model.networks import Networks, load_networks
from ekgmorph.morph.request import DIRECTIONS
from ekgmorph.tables.writing import as_cell, as_spreadsheet_text, markdown_table


def predict(arguments: Namespace) -> None:
    archive = archive_from(arguments)
    if arguments.server:
        from ekgmorph.client.client import connect

        with connect(arguments.server) as client:
            _print_scores(client.predict_rows(archive, model=arguments.model or ""))
    else:
        networks = _networks(arguments)
        cutting = Cutting(networks.bundle.spec, strips=networks.manifest.strips)
        batches = cut_in_batches(archive, cutting, processes=arguments.threads)
        _print_scores((b.rows, networks.predict(b.signal, b.strips)) for b in batches)


def evaluate(arguments: Namespace) -> None:
    from ekgmorph.evaluation.figures import figures_table, standard_figures, take_readings
    from ekgmorph.evaluation.labelled import MOST_RECORDINGS, read_labelled
    from ekgmorph.evaluation.morphing import Trial, verdict_rows

    networks = _networks(arguments)
    options = ReadOptions(arguments.rate, arguments.unit, arguments.leads)
    root = arguments.recordings or arguments.labels.parent
    data = read_labelled(networks.bundle, arguments.labels, root, options, arguments.split)
    if data.listed > MOST_RECORDINGS:
        print(f"On a seeded sample of {MOST_RECORDINGS:,} of the {data.listed:,} recordings.\n")
    blocks = (data.beats[first : first + 512] for first in range(0, len(data.beats), 512))
    readings = take_readings(networks, ((block.signal, block.strips) for block in blocks))
    figures = standard_figures(networks, readings, data.labels, data.patients)
    print(figures_table(figures), flush=True)
    if data.failed:
        id_, reason = data.failed[0].id, data.failed[0].reason
        print(f"\n{len(data.failed):,} recordings gave no beat, such as {id_!r}: {reason}")
    if not arguments.no_morphs:
        trial = Trial(networks, data.beats, data.labels, data.patients)
        directions = [arguments.direction] if arguments.direction else DIRECTIONS
        verdicts = trial.verdicts(directions, with_controls=not arguments.direction)
        shown = tqdm(verdicts, desc="morphing", unit=" rows", delay=1, leave=False)
        print(f"\n{markdown_table(verdict_rows(list(shown)))}")


def _networks(arguments: Namespace) -> Networks:
    return load_networks(read_bundle(arguments.model), arguments.device, arguments.threads)


def _print_scores(batches: Iterable[tuple[Sequence[Row], dict[str, Floats]]]) -> None:
    table = csv.writer(sys.stdout, lineterminator="\n")
    any_scored, reason = False, ""
    for index, (rows, scores) in enumerate(batches):
        if not index:
            table.writerow(["id", *scores, "flags", "reason"])
        for row, values in zip(rows, zip(*scores.values(), strict=True), strict=True):
            numbers = map(as_cell, values)
            flags, reason = " ".join(row.flags), row.reason
            table.writerow(
                [as_spreadsheet_text(row.id), *numbers, flags, as_spreadsheet_text(reason)]
            )
            any_scored |= not reason
    if not any_scored:
        raise RecordingError(f"no input gave a beat: {reason}")

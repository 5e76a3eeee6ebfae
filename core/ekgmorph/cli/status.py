"""`ekgmorph status`."""

from argparse import Namespace

from google.protobuf import json_format

from ekgmorph.cli.operating import operator_variables
from ekgmorph.client.client import connect
from ekgmorph.jobs.connections import connect_redis
from ekgmorph.jobs.ledger import Ledger
from ekgmorph.jobs.overview import take_overview
from ekgmorph.jobs.settings import read_settings
from ekgmorph.tables.writing import markdown_table


def status(arguments: Namespace) -> None:
    variables = {} if arguments.server else operator_variables(arguments)
    if variables.get("EKGMORPH_REDIS_URL"):
        overview = take_overview(Ledger(connect_redis(read_settings(variables))))
    else:
        with connect(arguments.server) as client:
            overview = client.overview()
    if arguments.json:
        options = {
            "always_print_fields_with_no_presence": True,
            "preserving_proto_field_name": True,
        }
        print(json_format.MessageToJson(overview, **options))  # type: ignore[arg-type]
        return

    oldest = f"; the oldest is {overview.oldest_seconds:,.0f} s old" * bool(overview.oldest_seconds)
    print(
        f"queues   {overview.interactive_chunks:,} interactive and {overview.batch_chunks:,} batch "
        f"chunks wait, and {overview.running_chunks:,} are being morphed{oldest}\n"
        f"jobs     {overview.jobs:,} stored, with {overview.unfinished_inputs:,} inputs to go\n"
        f"workers  {len(overview.workers)}"
    )
    rows = [
        (
            worker.name,
            worker.device + (f" x{worker.threads}" if worker.device == "cpu" else ""),
            f"{worker.morphs_per_second:,.0f}",
            f"{worker.morphs:,}",
            f"{worker.gpu_used_bytes / 2**30:.1f} GiB" if worker.gpu_total_bytes else "",
            "ok" if worker.is_progressing else "stalled",
        )
        for worker in overview.workers
    ]
    if rows:
        header = ("Worker", "Device", "Morphs/s", "Morphs", "GPU memory", "State")
        print(f"\n{markdown_table([header, *rows])}")

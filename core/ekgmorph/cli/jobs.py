"""`ekgmorph jobs`."""

from argparse import Namespace

from tqdm import tqdm

from ekgmorph.client.client import connect
from ekgmorph.client.job import JobStatus


def list_jobs(arguments: Namespace) -> None:
    with connect(arguments.server) as client:
        for status in client.jobs():
            print(_line(status))


def watch(arguments: Namespace) -> None:
    with connect(arguments.server) as client:
        job = client.job(arguments.id)
        status = job.status()
        with tqdm(total=status.inputs, initial=status.finished_inputs, unit=" inputs") as bar:
            for status in job.watch():
                bar.update(status.finished_inputs - bar.n)
        print(_line(status))


def cancel(arguments: Namespace) -> None:
    with connect(arguments.server) as client:
        job = client.job(arguments.id)
        job.cancel()
        print(_line(job.status()))


def delete(arguments: Namespace) -> None:
    with connect(arguments.server) as client:
        client.job(arguments.id).delete()
    print(f"deleted {arguments.id}")


def fetch(arguments: Namespace) -> None:
    from ekgmorph.archives.runs import fetch_job
    from ekgmorph.cli.morphing import describe_results, groups_from

    group_of = groups_from(arguments, arguments.table)
    with connect(arguments.server) as client:
        fetch_job(client.job(arguments.id), arguments.out, group_of)
    describe_results(arguments.out, grouped=bool(arguments.group_by))


def _line(status: JobStatus) -> str:
    progress = f"{status.finished_inputs:,} of {status.inputs:,} inputs"
    outcomes = ",".join(status.options.outcomes)
    created = f"{status.created:%Y-%m-%d %H:%M:%S}Z"
    return f"{status.id}  {created}  {status.state:<9}  {outcomes}  {progress}"

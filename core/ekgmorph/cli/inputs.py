"""The flags that name recordings and their groups."""

from argparse import Namespace

from ekgmorph.archives.archive import Archive


def archive_from(arguments: Namespace) -> Archive:
    return Archive(
        *arguments.inputs,
        list_file=arguments.list,
        pseudonym_key=pseudonym_key_from(arguments),
        rate_hz=arguments.rate,
        unit=arguments.unit,
        leads=arguments.leads,
        skipped_folder=getattr(arguments, "out", None),
    )


def pseudonym_key_from(arguments: Namespace) -> bytes | None:
    # Not the line ending, which an editor may add or change.
    return arguments.pseudonym_key.read_bytes().rstrip(b"\r\n") if arguments.pseudonym_key else None

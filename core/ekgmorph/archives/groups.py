"""Which group each id belongs to, from a table."""

from collections.abc import Callable
from pathlib import Path

from ekgmorph.archives.listing import pseudonym
from ekgmorph.errors import InputError
from ekgmorph.tables import read_table

MAX_GROUPS = 1000

GroupOf = Callable[[str], str | None]


def no_groups(_id: str) -> None:
    return None


def read_groups(
    path: Path,
    id_column: str | None,
    group_column: str,
    pseudonym_key: bytes,
    most: float = MAX_GROUPS,
) -> GroupOf:
    """A WFDB record's id may be written without `.hea`, as PhysioNet's own tables do."""
    table = read_table(path, [group_column, *filter(None, [id_column])])
    id_column = id_column or ("id" if "id" in map(str.lower, table.columns) else "recording")
    groups: dict[str, str] = {}
    for id_, group in zip(table.text(id_column), table.text(group_column), strict=True):
        forms = (
            {id_, id_.replace("\\", "/"), id_.replace("\\", "/") + ".hea"} if id_ and group else ()
        )
        for form in forms:
            if groups.setdefault(pseudonym(pseudonym_key, form), group) != group:
                raise InputError(f"the table puts {id_!r} in two groups; keep one row for each id")
    if (count := len(set(groups.values()))) > most:
        raise InputError(f"{group_column!r} has {count:,} values; group by at most {most:,}")
    # The recordings of a stacked array, `file#0` and so on, are in their file's group.
    return lambda id_: groups.get(id_) or groups.get(id_.rpartition("#")[0])

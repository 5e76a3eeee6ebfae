"""Delimited text as people save it: label tables, and the parsing that signal tables share."""

from ekgmorph.tables.labels import Table, read_table

__all__ = ["Table", "read_table"]

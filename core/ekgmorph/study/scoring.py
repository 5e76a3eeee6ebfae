"""Readers' accuracy for each kind of example: the paper's figure 5."""

import math
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from ekgmorph.errors import InputError
from ekgmorph.study.records import ANSWERS_FORMAT, KINDS, TASKS, Answers, Key, read_stored

_Z = 1.959964


def wilson_interval(correct: int, total: int) -> tuple[float, float]:
    """95%."""
    middle = (correct + _Z**2 / 2) / (total + _Z**2)
    margin = _Z * math.sqrt(correct * (total - correct) / total + _Z**2 / 4) / (total + _Z**2)
    return max(0, middle - margin), min(1, middle + margin)


def read_answers(paths: Sequence[Path], key: Key) -> list[Answers]:
    readers: dict[str, Answers] = {}
    for path in paths:
        own = read_stored(path, Answers, ANSWERS_FORMAT)
        if own.study != key.study or len(own.answers) > len(key.trials):
            raise InputError(f"{path} answers another study than the key's; give its own key")
        if readers.setdefault(own.reader, own) is not own:
            raise InputError(f"two files are from the reader {own.reader!r}; give only the later")
    return list(readers.values())


def score_rows(key: Key, readers: Sequence[Answers]) -> list[tuple[str, ...]]:
    """A header, then a row for each task and kind. Several readers also get a pooled column."""
    columns = [(repr(own.reader), [own]) for own in readers]
    columns += [("All", list(readers))] * (len(readers) > 1)

    def accuracy(task: str, kind: str, chosen: list[Answers]) -> str:
        marks = [
            answer == trial.correct
            for own in chosen
            for answer, trial in zip(own.answers, key.trials, strict=False)
            if (trial.task, trial.kind) == (task, kind)
        ]
        if not marks:
            return "no answers"
        low, high = wilson_interval(sum(marks), len(marks))
        return f"{sum(marks) / len(marks):.0%} [{low:.0%} to {high:.0%}] of {len(marks)}"

    return [("Task", "Kind", *(name for name, _ in columns))] + [
        (task, kind, *(accuracy(task, kind, chosen) for _, chosen in columns))
        for task, kind in product(TASKS, KINDS)
    ]

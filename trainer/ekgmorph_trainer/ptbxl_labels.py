"""The shipped model's labels, from PTB-XL's codes and reports."""

import ast
import csv
import re
from collections import Counter
from pathlib import Path

from ekgmorph.errors import InputError

_OLDEST_AGE = 90  # PTB-XL writes 300 for anyone older.
_REPORT_FOLD = 9
_LEAST_AUXILIARY_COUNT = 100

# German, English and Swedish. A raised T wave ("t überhöht") is not ST elevation.
_ST_ELEVATION = re.compile(
    r"\bst[- ]*(strecken?)?[- ]*(hebung|h[öo]jning)"
    r"|\bst-t (förändring )?\((hebung|höjning)"
    r"|angehobene[nr]? st\b"
    r"|\bst[- ]+(segments?[- ]+)?"
    r"((are|is|now|still|slightly|markedly|mildly|minimally|more) )*elevat"
)
_NEGATION = re.compile(r"\b(no|without|keine?|ohne|ingen|inga)( \w+)? *$")


def reports_st_elevation(report: str) -> bool:
    text = report.lower()
    return any(not _NEGATION.search(text[: m.start()]) for m in _ST_ELEVATION.finditer(text))


def label_rows(root: Path) -> list[dict[str, object]]:
    """A row per record of folds 1-9. Columns named `aux_*` only help the predictors learn."""
    records = [
        r for r in _read(root / "ptbxl_database.csv") if int(r["strat_fold"]) <= _REPORT_FOLD
    ]
    classes = {row[""]: row["diagnostic_class"] for row in _read(root / "scp_statements.csv")}
    # Keys, not likelihoods: statements of form, such as STE_, always have likelihood 0.
    codes = [set(ast.literal_eval(record["scp_codes"])) for record in records]
    counts = Counter(code for present in codes for code in present)
    common = sorted(code for code, count in counts.items() if count >= _LEAST_AUXILIARY_COUNT)
    return [
        {
            "recording": f"{record['filename_lr']}.hea",
            "patient": record["patient_id"],
            "split": "test" if int(record["strat_fold"]) == _REPORT_FOLD else "",
            "device": " ".join(record["device"].split()),
            "age": min(float(record["age"]), _OLDEST_AGE),
            "bbb": int(bool(present & {"CLBBB", "CRBBB"})),
            "st_elevation": int("STE_" in present or reports_st_elevation(record["report"])),
            "mi": int(any(classes[code] == "MI" for code in present)),
            "aux_sex": int(record["sex"]),
            **{f"aux_{code}": int(code in present) for code in common},
        }
        for record, present in zip(records, codes, strict=True)
    ]


def _read(path: Path) -> list[dict[str, str]]:
    if not path.is_file():
        raise InputError(f"{path} is missing; give the folder into which PTB-XL 1.0.3 was unpacked")
    with path.open(newline="", encoding="utf-8") as table:
        return list(csv.DictReader(table))

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings.builders import LEADS, assert_microvolts, read_bytes, seeded, some_counts, table

from ekgmorph.errors import RecordingError
from ekgmorph.leads import STANDARD_LEADS

COUNTS = some_counts()
FACTS = {"rate_hz": 500, "unit": "uV", "leads": LEADS}


@settings(seeded, max_examples=150)
@given(
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]),
    title=st.sampled_from(["", "Resting EKG, lead II first\n\n", 'Ward "B\nPatient;12345\n']),
    header=st.sampled_from([None, LEADS, ("Lead I (mV)", "ii [mV]", "V1_mV"), ("a", "b", "c")]),
    timed=st.booleans(),
    blank_row=st.integers(0, 40),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_tables_as_people_save_them(marks, title, header, timed, blank_row, newline, encoding):
    delimiter, decimal = marks
    columns = [np.arange(40) * 2, *COUNTS] if timed else COUNTS
    rows = [[f"{x / 1000:.3f}".replace(".", decimal) for x in row] for row in np.transpose(columns)]
    rows.insert(blank_row, [""] * len(columns))
    if header:
        rows.insert(0, ["time"] * timed + list(header))
    text = title + "".join(delimiter.join(row) + newline for row in rows)
    recording = read_bytes(
        "r.csv", text.encode(encoding), rate_hz=None if timed else 500, unit="mV", leads=LEADS
    )
    assert_microvolts(recording, COUNTS)


@pytest.mark.parametrize(
    "text",
    [
        table(np.vstack([np.arange(40) * 2, COUNTS]), ["t_ms", "I (uV)", "II (uV)", "V1 (uV)"]),
        table(
            np.vstack([np.arange(40) / 500, COUNTS]),
            ["'Elapsed time'", "I", "II", "V1\ns,uV,uV,uV"],
        ),
        table(
            np.vstack([[f"2020-01-01 10:00:00.{2 * n:03}" for n in range(40)], COUNTS]),
            ["Timestamp", "I/uV", "II/uV", "V1/uV"],
        ),
        "Sample rate: 500 Hz\nUnit,\xb5V\n" + table(COUNTS),
    ],
    ids=["header", "units row", "clock", "notes"],
)
def test_what_a_table_states_outranks_the_caller(text):
    assert_microvolts(read_bytes("r.csv", text, rate_hz=100, unit="V", leads=["V6"]), COUNTS)


def test_a_single_column_with_its_unit():
    recording = read_bytes(
        "r.csv", table(COUNTS[:1], ["ECG (uV)"]), rate_hz=500, unit="V", leads=["I"]
    )
    assert_microvolts(recording, COUNTS[:1], ["I"])


def test_rounded_times_give_the_exact_rate():
    text = table(
        np.vstack([np.round(np.arange(900) / 360, 3), some_counts(3, 900)]), ["time", *LEADS]
    )
    assert read_bytes("r.csv", text, unit="uV").rate_hz == 360


def test_other_columns_are_left_out_and_blanks_are_invalid():
    text = ",name,mrn,II,I\n0,Ann,12345,1,\n1,Ann,12345,NaN,4\n"
    assert_microvolts(read_bytes("r.csv", text, **FACTS), [[1, np.nan], [np.nan, 4]], ["II", "I"])


@pytest.mark.parametrize(
    "header", [range(12), [f"V{n + 1}" for n in range(12)]], ids=["pandas", "R"]
)
def test_numbered_columns_are_neither_leads_nor_samples(header):
    counts = some_counts(12)
    with pytest.raises(RecordingError, match="--leads"):
        read_bytes("r.csv", table(counts, header), rate_hz=500, unit="uV")
    recording = read_bytes("r.csv", table(counts, header), **FACTS | {"leads": STANDARD_LEADS})
    assert_microvolts(recording, counts, STANDARD_LEADS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("I,II\n1,2\n3,Ann\n", "^the cell in column 2 on line 3 is not a number"),
        ("I,II\n1,2\n#DIV/0!,3\n4,5\n", "column 1 on line 3"),
        ("inf,2,3\n4,5,6\n7,8,9\n", "column 1 on line 1"),
        ("I;II\n1.234;2\n3;4\n", "1.234 or 1234"),
        ("I,II,V1\n1,2,3\n4,5,6\n7,8", "line 4 .* truncated"),
        ("I,II\n0,5,1,5\n", "decimal commas"),
        ("I,II\n1,2\nI,II\n3,4\n", "header comes again on line 3"),
        ("time,I\n" + "".join(f"{n / 500},1\n" for n in range(30) if n != 9), "evenly at line 11"),
        ("time,I\n,1\n0.002,1\n0.004,1\n", "evenly"),
        ("I,1,2,3\nII,4,5,6\nV1,7,8,9\n", "transposed"),
        (table(some_counts(600, 3), []), "transposed"),
        ("1,2\n3,4\n", "2 channels.* names 3"),
        ("I,II\n", "no rows of samples"),
        ("I,II\n1,2\n".encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, cause):
    with pytest.raises(RecordingError, match=cause):
        read_bytes("r.csv", text, **FACTS)


def test_a_time_column_that_could_count_samples_gives_no_rate():
    with pytest.raises(RecordingError, match="--rate"):
        read_bytes("r.csv", "time,I\n0,5\n1,6\n2,7\n", unit="uV")

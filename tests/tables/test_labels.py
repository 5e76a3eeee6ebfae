import csv
import io
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings.builders import seeded

from ekgmorph.errors import InputError
from ekgmorph.tables import read_table


@pytest.fixture(scope="module")
def table_of(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "labels.csv"

    def table_of(text, required=("id",), encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_table(path, required)

    return table_of


@seeded
@given(
    rows=st.lists(
        st.tuples(
            st.from_regex(r'0[0-9]{1,4}([,;"\n]x)?', fullmatch=True),
            st.integers(-(10**7), 10**7).map(lambda n: n / 100) | st.just(math.nan),
            st.sampled_from(
                [("yes", 1), ("TRUE", 1), ("1.0", 1), ("No", 0), ("0", 0), ("NA", math.nan)]
            ),
        ),
        min_size=1,
        max_size=6,
    ),
    marks=st.sampled_from([",.", ",,", ";,", ";.", "\t,", "|."]),
    title=st.sampled_from(["", "id\n\n", 'Cohort "A, by id\r\n']),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_tables_as_people_save_them(table_of, rows, marks, title, encoding):
    delimiter, decimal = marks
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(["ID", " Age ", "bbb", ""])
    for id, age, (bbb, _) in rows:
        writer.writerows([[id, str(age).replace(".", decimal), bbb, ""], ["", "", ""]])
    table = table_of(title + text.getvalue(), encoding=encoding)
    assert (table.columns, len(table)) == (("ID", "Age", "bbb"), len(rows))
    assert table.text("id") == [row[0] for row in rows]
    np.testing.assert_array_equal(table.numbers("age"), [row[1] for row in rows])
    np.testing.assert_array_equal(table.booleans("BBB"), [row[2][1] for row in rows])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1 234", "\N{MINUS SIGN}2e3", ""], [1234, -2000, math.nan]),
    ],
)
def test_other_cells_settle_the_decimal_mark(table_of, cells, values):
    table = table_of("id;x\n" + "".join(f"a;{cell}\n" for cell in cells))
    np.testing.assert_array_equal(table.numbers("x"), values)


def test_a_single_column(table_of):
    assert table_of("id\n1,5\n007\n").text("id") == ["1,5", "007"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id;x\n\na;1.234\nb;5\n", "'1.234' in column 'x' on line 3 is ambiguous"),
        ('id,x\na,"1,234"\n', "1.234 or 1234"),
        ("id,x\na,>89\n", "'>89' in column 'x' on line 2 is not a number"),
        ("id,x\na,1e999\n", "too large"),
        ("id,x\na,1,5\n", "line 2 has 3 cells"),
        ("id,x,y\na,1,2\nexported today\n", "line 3 has 1 of"),
        ('id,x\na,"1\nb,2\n', "line 2 has an unbalanced quote"),
        ("id,x,X\na,1,2\n", "2 columns named 'x'"),
        ("id,y\na,1\n", "no column 'x'; choose from id, y"),
        ("name,x\na,1\n", "no column 'id'"),
        ("id,x\n", "no rows"),
        ("", "empty"),
    ],
)
def test_refusals(table_of, text, cause):
    with pytest.raises(InputError, match=cause):
        table_of(text).numbers("x")


def test_a_boolean_is_not_guessed(table_of):
    with pytest.raises(InputError, match="'2' in column 'x' on line 3 is neither yes nor no"):
        table_of("id,x\na,1\nb,2\n").booleans("x")


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_table(tmp_path / "absent.csv", ["id"])

import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silr_rl import InputError
from silr_rl.store.tables import read_table


def rows_of(folder, text):
    (path := folder / "t.csv").write_text(text)
    return [row for _, row in read_table(path, ["id"])]


@pytest.mark.parametrize(
    ("text", "a"),
    [
        ("a;b\n1,400;0,8", 1.4),
        ("a;b\n1,400;2", 1.4),
        ("a;b\n1.400;0.8", 1.4),
        ("a,b\n1.400,2", 1.4),
        ("a;b\n0.400;2", 0.4),
        ("a;b\n1.400,5;2", 1400.5),
        ("a;b\n1 400;0,5", 1400),
        ('a,b\n"1,400.5",2', 1400.5),
        ("a\tb\n1,400\t0,8", 1.4),
        ("a\n0,17\n0,2", 0.17),
        ("Prices\n\na\n0.17", 0.17),
        ("Loads, in March\na,b,c\n1,2,3", 1),
        ("Loads; a draft\nby the team\n\na,b\n1,2", 1),
        ("Loads;;\n;;\nA;b;c\n1,5;2;3", 1.5),
        ("a,b,c\n1,,\n1,2,3", 1),
    ],
)
def test_numbers_and_headers_as_people_save_them(tmp_path, text, a):
    assert rows_of(tmp_path, text)[0]["a"] == a


@pytest.mark.parametrize(
    "text", ["a;b\n1.400;0,8", "a;b\n-1.400;2", "id;a\n0.5;1.400", "a;b\n1,400;0.8", 'a,b\n"1,400",2', "a\tb\n1,400\t2"]
)
def test_a_number_that_reads_two_ways_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"row 2: a: .* ambiguous .* -?1400 or -?1\.400"):
        rows_of(tmp_path, text)


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=2, max_size=2),
    st.sampled_from(",;\t"),
    st.sampled_from([".,", ",.", ", "]),
    st.booleans(),
    st.sampled_from([0, 1, 3]),
)
def test_a_number_is_read_rightly_unless_it_reads_two_ways(
    tmp_path_factory, numbers, delimiter, marks, grouped, places
):
    values = [number / 10**places for number in numbers]
    cells = [f"{value:{',' * grouped}.{places}f}".translate(str.maketrans(".,", marks)) for value in values]
    with (path := tmp_path_factory.mktemp("table") / "t.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([["a", "b", "c"], [*cells, f"0{marks[0]}5"]])
    if grouped and not places and marks[1] != " " and any(1000 <= abs(value) < 10**6 for value in values):
        with pytest.raises(InputError, match="ambiguous"):
            list(read_table(path))
    else:
        assert [row for _, row in read_table(path)] == [{"a": values[0], "b": values[1], "c": 0.5}]

import csv
import io
import json
import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from silr_rl import InputError, evaluate, load_suite
from silr_rl.store.tables import read_table
from tests.support import CALM, WINDY, write_lines

TIGHT = {**WINDY, "id": "007", "rating_mva": {"2-4": 12.5}, "voltage_band": [0.98, 1.02]}
HEADER = "id,domain,load_mw.1,load_mw.3,load_mw.5,potential_mw.2,potential_mw.4,soc_mwh.6"
TABLE = f"""{HEADER},rating_mva.2-4,voltage_band.low,voltage_band.high
windy,anm,-0.5,-5,0,30,40,50,,,
007,anm,-5e-1,-5,0,30,40,50,12.5,0.98,1.02
"""
BARE = [{key: value for key, value in record.items() if key != "domain"} for record in (WINDY, TIGHT)]
FILES = {
    "array.json": json.dumps([WINDY, TIGHT], indent=2),
    "shared.json": json.dumps({"domain": "anm", "scenarios": BARE}),
    "list.yaml": yaml.safe_dump([WINDY, TIGHT]).replace("'1':", "1:"),
    "shared.YML": yaml.safe_dump({"Domain": "ANM", "scenarios": BARE}),
    "plain.csv": TABLE,
    "excel.CSV": "\ufeff" + TABLE.upper().replace("WINDY", "windy").replace("\n", ",,\r\n") + ",,,,\r\n\r\n",
    "european.csv": re.sub(r"(\d)\.(\d)", r"\1,\2", TABLE.replace(",", ";")),
    "hinted.csv": "sep=|\n" + TABLE.replace(",", "|"),
    "noted.csv": "Notes," + TABLE.rstrip().replace("\n", "\n[sic,"),
    "pandas.csv": "," + TABLE.rstrip().replace("\n", "\n0,"),
    "unquoted.yaml": yaml.safe_dump([WINDY, TIGHT]).replace("'007'", "007").replace(": 50.0", ": 050"),
    "tabs.tsv": TABLE.replace(",", "\t"),
    "spaced.csv": "\n" + TABLE.replace(",", ", "),
    "cell.csv": TABLE.replace(".low,voltage_band.high", "").replace("0.98,1.02", '"[0.98, 1.02]"'),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_scenarios(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode())
    expected = load_suite(write_lines(tmp_path / "clean.jsonl", [WINDY, TIGHT])).scenarios
    assert [(s.id, s.state) for s in load_suite(tmp_path / name).scenarios] == [(s.id, s.state) for s in expected]


GOOD = "a,anm,-1,-5,0,30,40,50"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "s.csv",
            f"{HEADER.removesuffix(',soc_mwh.6')}\n{GOOD[:-3]}",
            "row 2: soc_mwh: needs a value for 6 (in a table, the column soc_mwh.6)",
        ),
        ("s.csv", f"{HEADER},load_mw.9\n{GOOD},-1", "row 2: load_mw: '9' does not belong here"),
        ("s.csv", f"{HEADER}\n{GOOD}\n\nb,anm,1,-5,0,30,40,50", "row 4: load_mw: 1: 1 has the wrong sign"),
        ("s.csv", f"{HEADER}\n{GOOD},7", "row 2: a cell stands under no column name"),
        ("s.csv", f"{HEADER},ID\n{GOOD},b", "row 1: the column 'id' appears twice"),
        ("s.csv", f"{HEADER},load_mw\n{GOOD},3", "row 2: load_mw: another column already gives this value"),
        (
            "s.csv",
            f"{HEADER},q_mvar.2,q_mvar.4,q_mvar.6,p_mw.2,p_mw.4,p_mw.6\n{GOOD},-30,-50,-50,0,0,-30",
            "row 2: the simulator finds no solution",
        ),
        ("s.yaml", yaml.safe_dump([WINDY, {**CALM, "soc_mwh": None}]), "item 2: soc_mwh: needs a value"),
        ("s.yaml", "- 3", "item 1: expected keys and values"),
    ],
)
def test_bad_input_is_named_with_its_file_and_row(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=re.escape(f"{name}, {message}")):
        load_suite(tmp_path / name).starts()


def test_a_scenario_without_a_violation_is_named_and_is_no_recovery(tmp_path, caplog):
    summary = evaluate("planner", write_lines(tmp_path / "s.jsonl", [CALM, WINDY])).summary
    assert (summary["episodes"], summary["recovered"], summary["trivial"]) == (1, 1, 1)
    assert "no violation: 'calm'" in caplog.text


WORDS = st.text('ab ,;\t"\n', min_size=1).map(lambda text: f"w{text}w")


@given(
    st.lists(st.tuples(WORDS, st.floats(allow_nan=False, allow_infinity=False)), min_size=1), st.sampled_from(",;\t")
)
def test_what_a_csv_writer_wrote_is_read_back(tmp_path, rows, delimiter):
    csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerows([("name", "at.x"), *rows])
    (tmp_path / "t.csv").write_bytes(buffer.getvalue().encode())
    assert [record for _, record in read_table(tmp_path / "t.csv")] == [{"name": w, "at": {"x": x}} for w, x in rows]


@given(st.text('a.,;"[{1e-\n\0', max_size=30))
def test_any_text_gives_records_or_an_input_error(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    try:
        outcome = all(isinstance(record, dict) for _, record in read_table(tmp_path / "t.csv"))
    except InputError as error:
        outcome = "t.csv, row" in str(error)
    assert outcome

import codecs
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from silr_rl import InputError
from silr_rl.store import reading, writing

TEXTS = st.text(st.characters(codec="utf-8"), max_size=8)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=6)
RECORDS = st.lists(st.dictionaries(TEXTS, VALUES, max_size=3), min_size=1, max_size=4)
ENCODINGS = {"utf-8": b"", "utf-8-sig": b"", "utf-16-le": codecs.BOM_UTF16_LE, "utf-16-be": codecs.BOM_UTF16_BE}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "records.jsonl"


@settings(max_examples=40)
@given(
    RECORDS,
    st.sampled_from([*ENCODINGS]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([None, 2]),
    st.integers(0, 2),
)
def test_records_and_their_lines_are_found_however_the_file_is_saved(path, records, encoding, end, indent, blank):
    lines, expected = [], []
    for record in records:
        lines += [" "] * blank
        expected.append((f"{path}, line {len(lines) + 1}", record))
        lines += json.dumps(record, indent=indent, ensure_ascii=False).split("\n")
    path.write_bytes(ENCODINGS[encoding] + end.join(lines).encode(encoding))
    assert list(reading.read_objects(path)) == expected


@settings(max_examples=40)
@given(RECORDS, st.data())
def test_a_file_that_is_cut_short_is_refused_at_its_last_line(path, records, data):
    *whole, last = map(json.dumps, records)
    path.write_text("\n".join([*whole, last[: data.draw(st.integers(1, len(last) - 1))]]))
    with pytest.raises(InputError, match=f"line {len(records)}: not valid JSON"):
        list(reading.read_objects(path))


@settings(max_examples=40)
@given(VALUES)
def test_yaml_reads_back_what_another_library_wrote(value):
    # In canonical form, every scalar is quoted and has its tag, so that no version of YAML reads it otherwise.
    assert reading.parse_yaml(yaml.safe_dump(value, canonical=True)) == value


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["{!r}", "{:.17e}", "{:.17E}"]))
def test_a_number_in_yaml_has_the_value_that_python_gives_it(number, spelling):
    assert reading.parse_yaml(f"rate: {spelling.format(number)}") == {"rate": number}


@pytest.mark.parametrize("suffix", [".json", ".yaml"])
def test_the_limits_are_the_stated_ones(tmp_path, monkeypatch, suffix):
    def read(text):
        (file := tmp_path / f"nested{suffix}").write_text(f'{{"a": {text}}}')
        return reading.read_document(file)["a"]

    deepest = "[" * 31 + "0" + "]" * 31
    assert read(deepest) == json.loads(deepest)
    with pytest.raises(InputError, match="nested deeper than the limit of 32"):
        read(f"[{deepest}]")
    monkeypatch.setattr(reading, "MAX_VALUES", 100)
    assert read([0] * 98) == [0] * 98
    with pytest.raises(InputError, match="more than the limit of 100 values"):
        read([0] * 100)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n\n{"a": 1,}\n', "line 3: not valid JSON"),
        ('{"a": 1}\n{"a": 1, "a": 2}', "line 2: the key 'a' appears twice"),
        ('{"a": ' + "[" * 40 + "]" * 40 + "}", "nested deeper"),
        ("[" * 100_000, "nested deeper"),
        ('{"a": ' + "9" * 10_000 + "}", "too long"),
    ],
    ids=["syntax", "repeat", "deep", "very deep", "long number"],
)
def test_bad_json(tmp_path, text, message):
    (tmp_path / "bad.jsonl").write_text(text)
    with pytest.raises(InputError, match=message):
        list(reading.read_objects(tmp_path / "bad.jsonl"))


def test_files_past_the_limit_or_in_another_encoding_are_refused(tmp_path, monkeypatch):
    (tmp_path / "latin").write_bytes("a\né".encode("latin-1"))
    with pytest.raises(InputError, match="line 2: not UTF-8"):
        reading.read_text(tmp_path / "latin")
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 2)
    with pytest.raises(InputError, match="larger than the limit"):
        reading.read_text(tmp_path / "latin")


def test_yaml_scalars_read_as_people_mean_them():
    assert reading.parse_yaml("[1e-4, 2.5E3, -.5, 10, True, ~]") == [1e-4, 2500, -0.5, 10, True, None]
    texts = ["no", "on", "010", "12:30", "2024-01-01", "2024-01-01 10:00:00", "scalar:0.05"]
    assert reading.parse_yaml(f"[{', '.join(texts)}, '1e-4']") == [*texts, "1e-4"]
    assert reading.parse_yaml("a: &a {x: 1, y: 1}\nb: {<<: *a, y: 2}")["b"] == {"x": 1, "y": 2}


def multiplying(form):
    """Twelve lines, each of which names the one before it nine times."""
    return "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {form % (f'*a{n - 1}, ' * 9)}\n" for n in range(1, 12))


BAD_YAML = {
    "aliases": (multiplying("[%s]"), "more than the limit of 10,000 values"),
    "merges": (multiplying("{<<: [%s]}"), "more than the limit of 10,000 values"),
    "circle": ("a: &a [*a]", "nested deeper"),
    "deep": ("- " * 5000, "nested deeper"),
    "object": ("a: 1\nb: !!python/object/apply:os.getcwd []", "line 2: not valid YAML"),
    "repeat": ("a: 1\nb: 2\na: 1", "line 3: the key 'a' appears twice"),
    "repeat beside a merge": ("a: &a {x: 1}\nb: {<<: *a, y: 1, y: 2}", "line 2: the key 'y' appears twice"),
    "list as key": ("a: 1\n[b]: 2", "line 2: a key is a word or a number"),
    "tab": ("a:\n\tb: 1", "line 2: not valid YAML"),
    "wrong tag": ("!!bool maybe", "not valid YAML"),
    "long": ("#" * (2**20 + 1), "longer than the limit"),
}


@pytest.mark.parametrize(("text", "message"), BAD_YAML.values(), ids=BAD_YAML)
def test_bad_yaml(monkeypatch, text, message):
    monkeypatch.setattr(reading, "MAX_VALUES", 10_000)
    with pytest.raises(InputError, match=message):
        reading.parse_yaml(text)


@given(st.text("ab:-[]{}&*!?|>'\" \n\t,0e._%#<=", max_size=25))
def test_any_yaml_text_gives_plain_data_or_an_error_of_one_line(text):
    try:
        value = reading.parse_yaml(text)
    except InputError as error:
        value = str(error)
        assert "\n" not in value
    json.dumps(value)  # raises on anything but plain data


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    writing.write_text(tmp_path / "kept", "old")
    monkeypatch.setattr(writing.os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        writing.write_text(tmp_path / "kept", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept", "old")]

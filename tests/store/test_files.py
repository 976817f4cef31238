import pytest
from hypothesis import given
from hypothesis import strategies as st

from silr_rl import InputError
from silr_rl.store import reading, writing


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
    assert reading.parse_yaml("[1e-4, 2.5E3, 10, no, True, 2024-01-01, '1e-4']") == [
        *(1e-4, 2500.0, 10),
        *("no", True, "2024-01-01", "1e-4"),
    ]


def test_yaml_that_expands_without_bound_or_builds_objects_is_refused():
    bomb = "a0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 12))
    for text in (bomb, "a: &a [*a]", "[" * 5000, "a: !!python/object/apply:os.getcwd []", "a: 1\na: 2"):
        with pytest.raises(InputError):
            reading.parse_yaml(text)


@given(st.text("ab:-[]{}&*!?|>'\" \n\t,0e.#<=", max_size=25))
def test_any_yaml_text_gives_a_value_or_a_plain_error(text):
    try:
        value = reading.parse_yaml(text)
    except InputError as error:
        value = str(error)
    assert value is None or isinstance(value, str | int | float | list | dict)


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    writing.write_text(tmp_path / "kept", "old")
    monkeypatch.setattr(writing.os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        writing.write_text(tmp_path / "kept", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept", "old")]

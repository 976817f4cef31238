"""Reading files as people save them."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from silr_rl.errors import InputError, brief, first_line, located

MAX_FILE_BYTES = 256 * 2**20
MAX_YAML_CHARS = 2**20
MAX_NESTING = 32
MAX_VALUES = 1_000_000


def read_text(path: Path) -> str:
    """The text of a UTF-8 or UTF-16 file, without byte-order mark and with LF line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB; split it")
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_objects(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object of a JSON Lines file or of a JSON array, with its place for error messages."""
    text = read_text(path)
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    blank = re.compile(r"\s*")
    position, line = 0, 1
    while (gap := blank.match(text, position)) and gap.end() < len(text):
        line += gap[0].count("\n")
        place = f"{path}, line {line}"
        try:
            with located(place):
                value, position = decoder.raw_decode(text, gap.end())
        except InputError:
            raise
        except json.JSONDecodeError as error:
            where = f"column {error.colno}" + (f" of line {error.lineno}" if error.lineno != line else "")
            raise InputError(f"{place}: not valid JSON at {where}: {error.msg}") from error
        except RecursionError as error:
            raise InputError(f"{place}: nested deeper than the limit of {MAX_NESTING}") from error
        except ValueError as error:
            raise InputError(f"{place}: a number is too long") from error
        line += text.count("\n", gap.end(), position)
        items = [(place, value)]
        if isinstance(value, list):
            items = [(f"{path}, item {number}", item) for number, item in enumerate(value, 1)]
        for place, item in items:
            with located(place):
                if not isinstance(item, dict):
                    raise InputError(f"expected a JSON object, found {brief(item)}")
                _check_size(item)
            yield place, item


def read_document(path: Path) -> Any:
    """The one value of a YAML file, or the one object of a JSON file."""
    if path.suffix.lower() in (".yaml", ".yml"):
        text = read_text(path)
        with located(path):
            return parse_yaml(text)
    objects = [value for _, value in islice(read_objects(path), 2)]
    if len(objects) != 1:
        raise InputError(f"{path}: expected one JSON object")
    return objects[0]


def fold_keys(mapping: dict[Any, Any]) -> dict[str, Any]:
    """The mapping with its keys trimmed and in lower case."""
    return _without_repeats((str(key).strip().lower(), value) for key, value in mapping.items())


class _YamlLoader(yaml.SafeLoader):
    """Reads `1e-4` as a number and `no` as a word, as YAML 1.2 does, and refuses a repeated key."""

    def construct_yaml_int(self, node: yaml.ScalarNode) -> Any:
        """YAML 1.1 would make 8 of `010` and 750 of `12:30`. As text, an id is itself and a number still converts."""
        return node.value if re.fullmatch(r"[-+]?0\d+|.*:.*", node.value) else super().construct_yaml_int(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise InputError(f"line {key.start_mark.line + 1}: the key {brief(key.value)} appears twice")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_TAG = "tag:yaml.org,2002:"
_YamlLoader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag not in (_TAG + "bool", _TAG + "timestamp")]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_YamlLoader.add_constructor(_TAG + "int", _YamlLoader.construct_yaml_int)
_YamlLoader.add_implicit_resolver(_TAG + "bool", re.compile(r"(?i:true|false)$"), list("tTfF"))
_YamlLoader.add_implicit_resolver(
    _TAG + "float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def parse_yaml(text: str) -> Any:
    if len(text) > MAX_YAML_CHARS:
        raise InputError(f"longer than the limit of {MAX_YAML_CHARS:,} characters")
    try:
        value = yaml.load(text, _YamlLoader)
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{line}not valid YAML: {error.problem}") from error
    except RecursionError as error:
        raise InputError(f"nested deeper than the limit of {MAX_NESTING}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"not valid YAML: {first_line(error)}") from error
    _check_size(value)
    return value


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"the key {brief(key)} appears twice")
        mapping[key] = value
    return mapping


def _check_size(value: Any) -> None:
    """Counts values as well as depth, since YAML aliases let a short text stand for a vast tree."""
    pending, count = [(value, 0)], 0
    while pending:
        value, depth = pending.pop()
        if depth > MAX_NESTING:
            raise InputError(f"nested deeper than the limit of {MAX_NESTING}")
        if isinstance(value, dict | list):
            count += len(value)
            if count > MAX_VALUES:
                raise InputError(f"holds more than the limit of {MAX_VALUES:,} values")
            pending += [(child, depth + 1) for child in (value.values() if isinstance(value, dict) else value)]

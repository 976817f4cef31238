"""Reading files as people save them."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import CollectionNode, MappingNode, Node, ScalarNode

from silr_rl.errors import InputError, brief, first_line, located

MAX_FILE_BYTES = 256 * 2**20
MAX_YAML_CHARS = 2**20
MAX_NESTING = 32
MAX_VALUES = 1_000_000
_BRANCHES = (dict, list, CollectionNode)
_TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING}"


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
            raise InputError(f"{place}: {_TOO_DEEP}") from error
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
                _walk_within_limits(item)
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


def parse_yaml(text: str) -> Any:
    """YAML 1.2, in which `1e-4` is a number and `no` a word."""
    if len(text) > MAX_YAML_CHARS:
        raise InputError(f"longer than the limit of {MAX_YAML_CHARS:,} characters")
    yaml = YAML(typ="safe", pure=True)
    try:
        if (root := yaml.compose(text)) is None:
            return None
        for node in dict.fromkeys(_walk_within_limits(root)):
            _check_node(node)
        return yaml.constructor.construct_document(root)
    except InputError:
        raise
    except MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{line}not valid YAML: {error.problem}") from error
    except RecursionError as error:
        raise InputError(_TOO_DEEP) from error
    except (YAMLError, AssertionError, LookupError, TypeError, ValueError) as error:  # a wrong tag or directive
        raise InputError(f"not valid YAML: {first_line(error)}") from error


def _check_node(node: Node) -> None:
    """A date, or an id such as `010`, stays text. The library's own check of repeated keys misses those beside `<<`."""
    if isinstance(node, ScalarNode) and re.fullmatch(r"[-+]?0\d+|\d{4}-\d\d?-\d.*", node.value, re.DOTALL):
        node.tag = "tag:yaml.org,2002:str"
    seen = set()
    for key, _ in node.value if isinstance(node, MappingNode) else ():
        if not isinstance(key, ScalarNode):
            raise InputError(f"line {key.start_mark.line + 1}: a key is a word or a number")
        if key.value in seen:
            raise InputError(f"line {key.start_mark.line + 1}: the key {brief(key.value)} appears twice")
        seen.add(key.value)


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"the key {brief(key)} appears twice")
        mapping[key] = value
    return mapping


def _walk_within_limits(root: Any) -> list[Any]:
    """Every value of a JSON or YAML tree. They are counted, since aliases let a short text stand for a vast tree."""
    found, level = [], [root]
    for _ in range(MAX_NESTING + 1):
        found += level
        branches = [_children(each) for each in level if isinstance(each, _BRANCHES)]
        if not (level := list(islice(chain.from_iterable(branches), MAX_VALUES + 1))):
            return found
        if len(found) + len(level) > MAX_VALUES + 1:
            raise InputError(f"holds more than the limit of {MAX_VALUES:,} values")
    raise InputError(_TOO_DEEP)


def _children(branch: Any) -> Any:
    if isinstance(branch, CollectionNode):
        return chain.from_iterable(branch.value) if isinstance(branch, MappingNode) else branch.value
    return branch.values() if isinstance(branch, dict) else branch

"""What a user's code can depend on: parameters, flags and JSON keys, each read as a user would find it."""

import inspect
import re
from enum import Enum
from pathlib import Path

import silr_rl
from silr_rl import answers, plans
from tests.release.program import run_command
from tests.release.stored import files_in, read_json

MODULES = {"silr_rl": silr_rl, "answers": answers, "plans": plans}
SERVING = ("model", "concurrency", "timeout", "retries")
# The keys under these are data, such as scenario ids, or else another library's.
KEYED_BY_DATA = {"outcomes", "severity", "unanswered", "packages", "sampled", "grpo", "lora"}
# Results, as opposed to what a library saves or what is kept only in order to resume.
RESULT_FILES = re.compile(r"(?!.*(checkpoint-\d+|warm|adapter|answers|gated|exported[^/]*)/).*\.jsonl?")


def parameters_of(function):
    """The names that may be given by position, in order, and every name's default."""
    positional, defaults = [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD and name == "serving":  # documented to be those of `evaluate`
            defaults |= {key: parameters_of(silr_rl.evaluate)["defaults"][key] for key in SERVING}
        elif parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            positional += [] if parameter.kind is parameter.KEYWORD_ONLY else [name]
            defaults[name] = "required" if parameter.default is parameter.empty else repr(parameter.default)
    return {"positional": positional, "defaults": defaults}


def describe(value):
    if value is silr_rl.Domain:
        methods = inspect.getmembers(value, inspect.isfunction)
        described = {name: parameters_of(method) for name, method in methods if not name.startswith("_")}
        return {"methods": described, "abstract": sorted(value.__abstractmethods__)}
    if inspect.isclass(value) and issubclass(value, Enum):
        return {"members": {member.name: member.value for member in value}}
    if inspect.isclass(value) and issubclass(value, Exception):
        return {"bases": {base.__name__: True for base in value.__mro__ if base.__module__ == "builtins"}}
    return parameters_of(value)


def public_names():
    return {
        f"{prefix}.{name}": describe(getattr(module, name))
        for prefix, module in MODULES.items()
        for name in module.__all__
    }


def help_entries(text, section):
    """The entries under a heading of `--help`, each as its first column and the rest."""
    body = text.partition(f"\n{section}:\n")[2].partition("\n\n")[0]
    entries = (re.split(r"\s{2,}", entry, maxsplit=1) for entry in re.split(r"^  (?=\S)", body, flags=re.M)[1:])
    return [(head.strip(), " ".join("".join(rest).split())) for head, *rest in entries]


def default_in(explanation):
    if found := re.search(r"\[default: ([^;\]]*)", explanation):
        return found[1].replace("- ", "-")  # a line may break at a hyphen
    return "required" if re.search(r"\brequired\]$", explanation) else "unset"


def commands(*words):
    """By command, the defaults of its arguments, in order, and of its flags. A flag that takes a value ends in `=`."""
    text = run_command(*words, "--help")
    if below := help_entries(text, "Commands"):
        return {name: found for word, _ in below for name, found in commands(*words, word).items()}
    flags = {}
    for head, explanation in help_entries(text, "Options"):
        parts = re.split(r", | / | ", head)
        takes_value = not parts[-1].startswith("-")
        flags |= {part + "=" * takes_value: default_in(explanation) for part in parts if part.startswith("-")}
    arguments = [default_in(explanation) for _, explanation in help_entries(text, "Arguments")]
    return {" ".join(["silr", *words]): {"arguments": arguments, "flags": flags}}


def key_paths(value, prefix=""):
    """Such as `proposals[].after.penalty`."""
    if isinstance(value, list | tuple):
        return {path for item in value for path in key_paths(item, f"{prefix}[]")}
    if not isinstance(value, dict):
        return set()
    paths = set()
    for key, inner in value.items():
        path = f"{prefix}.{key}".removeprefix(".")
        paths |= {path} if key in KEYED_BY_DATA else {path, *key_paths(inner, path)}
    return paths


def json_keys(results):
    """The keys of what the program was given, and of the files that it left in `out`."""
    written = {path.as_posix(): path for path in files_in(Path("out"))}
    documents = results | {name: read_json(path) for name, path in written.items() if RESULT_FILES.fullmatch(name)}
    return {name: sorted(paths) for name, document in documents.items() if (paths := key_paths(document))}

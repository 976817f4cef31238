"""Packing and unpacking a release's files, and reading results from them."""

import io
import json
import tarfile
from pathlib import Path

import silr_rl
from silr_rl import answers, plans

RELEASES = Path(__file__).parent
ARCHIVE = "files.tar.xz"
# Stands for the folder that the files are in, wherever the release wrote an absolute path.
PLACEHOLDER = "@WORKSPACE@"
TEXT_SUFFIXES = (".json", ".jsonl", ".md")
REWARDS = ("geometric", "geometric_potential", "count", "scalar", "verdict", "custom_reward.py:worst_first")
# One that spans two blocks of scenarios, since an evaluation saves its answers a block at a time.
EVALUATION = {"policy": "step", "suite": "anm", "limit": 36, "max_steps": 2, "gate": "structured", "temperature": 0.5}
COMPARISON = ("compare", "compare.json", "--rewards", "geometric,count", "--seeds", 2, "--out", "comparison")


def read_json(path):
    text = Path(path).read_text()
    return [json.loads(line) for line in text.splitlines()] if Path(path).suffix == ".jsonl" else json.loads(text)


def write_json(path, value):
    lines = map(json.dumps, value) if Path(path).suffix == ".jsonl" else [json.dumps(value, indent=1)]
    Path(path).write_text("".join(f"{line}\n" for line in lines))


def files_in(folder):
    return sorted(path for path in Path(folder).rglob("*") if path.is_file())


def replace_root(folder, old, new):
    old, new = old.encode(), new.encode()
    # A checkpoint holds each log's length in bytes, which changes with the length of the paths in the log.
    for path in folder.rglob("silr_state.json"):
        state = read_json(path)
        for name, size in state["log_sizes"].items():
            state["log_sizes"][name] = len((path.parent.parent / name).read_bytes()[:size].replace(old, new))
        path.write_text(json.dumps(state, indent=2) + "\n")
    for path in files_in(folder):
        if path.suffix in TEXT_SUFFIXES and old in (content := path.read_bytes()):
            path.write_bytes(content.replace(old, new))


def pack(folder, release):
    replace_root(folder, str(folder), PLACEHOLDER)
    with tarfile.open(release / ARCHIVE, "w:xz") as archive:
        for path in files_in(folder):
            entry = tarfile.TarInfo(path.relative_to(folder).as_posix())  # with no owner and no time
            entry.size = path.stat().st_size
            archive.addfile(entry, io.BytesIO(path.read_bytes()))


def unpack(release, folder):
    """The files name one another by relative paths, so they are used with `folder` as the working directory."""
    with tarfile.open(release / ARCHIVE) as archive:
        for entry in archive:
            (folder / entry.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / entry.name).write_bytes(archive.extractfile(entry).read())
    replace_root(folder, PLACEHOLDER, str(folder.resolve()))


def scored_steps(path):
    rewards = {name: silr_rl.get_reward(name, stall_guard=True, step_cost=0.05, recovery_bonus=1) for name in REWARDS}
    return [
        {"verdict": step.verdict.value, "value": step.value, **{name: reward(step) for name, reward in rewards.items()}}
        for step in silr_rl.read_steps(path)
    ]


# What the release made of its own files is stored with them, under readings/ and by these names.
READINGS = {
    "traces": lambda: scored_steps("traces.jsonl"),
    "steps": lambda: scored_steps("step"),
    "fidelity_of_a_run": lambda: silr_rl.measure_fidelity("step", ["geometric", "count"], search=False, controls=False),
    "scenarios": lambda: silr_rl.evaluate("planner", "grid.jsonl").summary,
    "pool_selection": lambda: answers.select_answers("pool.judged.jsonl", selector="el_dgr"),
    "pool_steps": lambda: answers.score_steps("pool.jsonl", reward="ra_msd", nli="nli"),
    "route_scores": lambda: plans.score_plans("routes.json", "dock"),
    "route_deletions": lambda: plans.list_deletions("routes.json"),
    "replayed_routes": lambda: plans.score_plans("replayed.jsonl", replay="grid.jsonl"),
    "cohort_splices": lambda: plans.run_splices("cohort.json"),
}

"""Record samples of what a release stores, with that release's own code:

    OMP_NUM_THREADS=1 PYTHONPATH=ITS_CHECKOUT python tests/release/record.py COMMIT

COMMIT.tar.xz then holds what the commands below made of the tiny synthetic files in inputs.tar.xz. It stands for
files that users already have, so it is never recorded again.
"""

import hashlib
import io
import json
import re
import signal
import sys
import tarfile
import tempfile
from contextlib import chdir, nullcontext, redirect_stdout, suppress
from pathlib import Path
from unittest.mock import patch

import silr_rl

HERE = Path(__file__).resolve().parent
ROOT = "@ROOT@"  # stands for the samples' folder, wherever a release wrote an absolute path
FIRST = "565d380"  # it has nothing that is named in LATER
LATER = ("case.jsonl", "readings", "numeric", "ticks", "numeric-ticks", "verified", "operation", "case")
SMALL_CRITIC = patch("silr_rl.train.critic.WIDTH", 8)  # or it would outweigh all else together


def training(settings, config="tiny.yaml"):
    return f"train {config} --set {settings.replace(' ', ' --set ')}"


RECOVERY = "warm_start.steps=1 warm_start.calls_per_state=4 suite=grid.jsonl"
SUMS = "task=answers suite=questions.jsonl grpo.max_completion_length=16"
RUNS = {
    "step": training(RECOVERY),
    "episode": training(f"{RECOVERY} credit=episode_step horizon=2 max_proposals=2"),
    # The last three keys had no effect, and a new run refuses them.
    "services": training(
        f"{RECOVERY} suite=services.jsonl reward=custom_reward.py:worst_first"
        " warm_start.steps=0 lora.lora_dropout=0.1 lora.revision=main"
    ),
    "sums": training(f"{SUMS} answers.nli=nli"),
    "verified": training(f"{SUMS} reward=verified-economy"),
    "readings": training(
        f"{RECOVERY} prompt=readings constrained=true readings.layers=1"
        " readings.skip=[f*,load.*,loading.0*,loading.1*,m*,p*,r*,s*,v*]"
    ),
    "numeric": training("suite=grid.jsonl dev.every=2", "numeric.yaml"),
    "ticks": training("task=operation eval.suite=services.jsonl eval.limit=1 warm_start.steps=1 horizon=3"),
    "numeric-ticks": training("task=operation suite=services.jsonl horizon=3", "numeric.yaml"),
}
# By the name that it is given with --out: a command, and the function at whose n-th call it is stopped, if it is.
WORK = {
    "grid.jsonl": ("mine anm --train 6 --dev 2 --test 3", None, 0),
    "services.jsonl": ("mine custom_domain.py:Services --train 6 --dev 0 --test 3", None, 0),
    "case.jsonl": ("mine grid:case.m --keep single-action --train 3 --dev 0 --test 3", "classify", 4),
    **{name: (command, "seal_checkpoint", 1) for name, command in RUNS.items()},
    "export": ("export step --dtype bfloat16", None, 0),
    "evaluation": ("eval --policy step --suite anm --limit 34 --max-steps 1 --temperature 0.5", "begin_block", 3),
    "case": ("eval --policy step --suite case.jsonl --max-steps 1", None, 0),
    "operation": ("operate --policy random --gate structured --fallback hold --ticks 6", "take_turns", 4),
    "comparison": (f"compare {RUNS['step'][6:]} --rewards geometric,count --seeds 1", "seal_checkpoint", 5),
    "compared": ("compare comparison --no-gated", None, 0),
    "pool.jsonl": ("answers pool questions.jsonl --policy sums --max-tokens 16 --temperature 1", None, 0),
    "cohort.json": ("plans cohort --routes 2", None, 0),
    "replayed.jsonl": ("plans replay --suite grid.jsonl", None, 0),
}
# Commands that read those files. What they print is kept, as printed/NAME.json.
READINGS = {
    "scenarios": "eval --policy planner --suite grid.jsonl",
    "exported": "eval --policy export --suite grid.jsonl --max-steps 2",
    "fidelity": "fidelity step --reward geometric --reward count --no-search --no-controls",
    "audit": "audit --suite services.jsonl --reward count --limit 1",
    "selection": "answers select pool.judged.jsonl",
    "steps": "answers score pool.jsonl --nli nli",
    "routes": "plans score replayed.jsonl --replay grid.jsonl",
    "splices": "plans splices cohort.json",
    "ladder": "plans ladder cohort.json --judge model --replies replies.jsonl",
}


def silr(command):
    """What the command prints, unless it fails."""
    with redirect_stdout(io.StringIO()) as printed:
        try:
            silr_rl.main(command.split())
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(f"`silr {command}` exited with {stop.code}") from None
    return printed.getvalue()


def score_stored(rows):
    """The rewards of some calls at a dataset's states, and of the steps in a run's log and in traces."""
    reward = silr_rl.get_reward("geometric", stall_guard=True, step_cost=0.05, recovery_bonus=1)
    calls = ["solar(1)", "wind(5)", "gen_2(40)", "no call"]
    scores = [silr_rl.reward_func(reward)(completions=calls, state=[row["state"]] * 4) for row in rows]
    return scores + [
        [reward(step) for step in silr_rl.read_steps(path)] for path in ("step", "evaluation/traces.jsonl")
    ]


def surface(command=""):
    """Every command, and each of its flags."""
    text = silr(f"{command} --help")
    below = re.findall(r"^  (\S+)", text.partition("\nCommands:\n")[2], re.M)
    flags = [f"{command} {flag}" for flag in re.findall(r"(?:^  | / )(--[\w-]+)", text, re.M)]
    return flags + [found for word in below for found in surface(f"{command} {word}")]


def move_root(old, new):
    """Rewrite the absolute paths below the working directory, and what checkpoints record of the files with them."""
    old, new = str(old).encode(), str(new).encode()
    for path in Path().rglob("silr_state.json"):
        state = json.loads(path.read_text())
        for name, size in state["log_sizes"].items():
            state["log_sizes"][name] = len((path.parents[1] / name).read_bytes()[:size].replace(old, new))
        for name in state.get("sha256", ()):
            state["sha256"][name] = hashlib.sha256((path.parent / name).read_bytes().replace(old, new)).hexdigest()
        path.write_text(json.dumps(state))
    for path in filter(Path.is_file, Path().rglob("*")):
        path.write_bytes(path.read_bytes().replace(old, new))


def unpack(name):
    with tarfile.open(HERE / f"{name}.tar.xz") as archive:
        archive.extractall(filter="data")


def interrupt(command, function, calls):
    """Press Ctrl-C at that call of the function."""
    left = iter(range(calls - 1, -1, -1))

    def watch(frame, *_):
        if frame.f_code.co_name == function and next(left, None) == 0:
            signal.raise_signal(signal.SIGINT)

    sys.settrace(watch)
    with suppress(KeyboardInterrupt, RuntimeError):
        silr(command)
    sys.settrace(None)
    assert next(left, None) is None, f"`silr {command}` was not stopped"


def record(release):
    absent = LATER if release == FIRST else ()
    for folder in ("stopped", "printed"):
        Path(folder).mkdir()
    for name, (command, function, calls) in WORK.items():
        if name not in absent and function:
            interrupt(f"{command} --out {name}", function, calls)
            [left] = [path for path in (Path(name), Path(f"{name}.partial")) if path.exists()]
            left.rename("stopped" / left)
        if name not in absent:
            silr(f"{command} --out {name}")
    silr("answers select pool.jsonl --judge sums")
    printed = {name: silr(f"{command} --json") for name, command in READINGS.items() if name not in absent}
    rows = [silr_rl.build_dataset(suite)[0] for suite in ("grid.jsonl", "case.jsonl") if suite not in absent]
    python = {"rows": rows, "scores": score_stored(rows), "flags": surface(), "names": silr_rl.__all__}
    for name, text in {**printed, "python": json.dumps(python)}.items():
        Path(f"printed/{name}.json").write_text(text)


def pack(release, inputs):
    """Without what nothing reads again: figures, the trainer's pickled arguments, and a finished run's checkpoints."""
    move_root(Path.cwd(), ROOT)
    unread = re.compile(r".*\.(svg|pdf|html|bin|pyc)|(?!stopped/).*/checkpoint-.*")
    with tarfile.open(HERE / f"{release}.tar.xz", "w:xz", preset=9) as archive:
        # Files of one name are alike, and take least room side by side.
        for path in sorted(set(Path().rglob("*")) - inputs, key=lambda path: path.parts[::-1]):
            if path.is_file() and not unread.fullmatch(path.as_posix()):
                entry = tarfile.TarInfo(path.as_posix())  # with no owner and no time
                entry.size = path.stat().st_size
                archive.addfile(entry, io.BytesIO(path.read_bytes()))


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        nullcontext() if sys.argv[1] == FIRST else SMALL_CRITIC,
    ):
        unpack("inputs")
        given = set(Path().rglob("*"))
        record(sys.argv[1])
        pack(sys.argv[1], given)

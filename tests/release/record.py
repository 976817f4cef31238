"""Record what a release writes. From the root of that release's checkout, with this folder copied into it:

    OMP_NUM_THREADS=1 python -m tests.release.record tests/release/COMMIT

A release's folder is recorded once and then left alone, since it stands for files that users already have. It holds:

    files.tar.xz   tiny models, inputs, and what the release made of them; `stored.unpack` makes them usable
    surface.json   the parameters of the public names, and the flags of the commands
    keys.json.xz   the JSON keys that program.py was given

The models are made here from random weights, and every scenario, question and route is synthetic.
"""

import json
import lzma
import random
import shutil
import signal
import sys
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

import torch

import silr_rl
from silr_rl import answers, plans
from tests import tiny
from tests.release import program, stored, surface
from tests.release.program import run_command
from tests.release.stored import read_json, write_json

ROOT = Path(__file__).resolve().parents[2]
COMMON = {
    "model": "model",
    "dtype": "float32",
    "grpo.use_cpu": True,
    "grpo.max_steps": 6,
    "grpo.num_generations": 4,
    "grpo.per_device_train_batch_size": 12,
    "grpo.learning_rate": 3e-3,
    "grpo.warmup_steps": 1,
    "grpo.save_steps": 2,
    "grpo.save_total_limit": 1,
    "lora.r": 2,
    "lora.lora_alpha": 128,  # so that six steps change the greedy answers
    "eval.limit": 2,
}
RECOVERY = {**COMMON, "suite": "grid.jsonl", "warm_start.steps": 2, "warm_start.calls_per_state": 4}
RUNS = {
    "step": RECOVERY,
    "episode": {
        **RECOVERY,
        "credit": "episode_step",
        "reward": "geometric_potential",
        "horizon": 2,
        "max_proposals": 2,
        "grpo.per_device_train_batch_size": 4,
        "grpo.gradient_accumulation_steps": 2,
    },
    "sums": {
        **COMMON,
        "task": "answers",
        "reward": "plain",
        "suite": "questions.jsonl",
        "grpo.max_completion_length": 16,
    },
    "own": {
        **RECOVERY,
        "suite": "services.jsonl",
        "reward": "custom_reward.py:worst_first",
        # The release accepts these two, though they have no effect here.
        "discount": 0.5,
        "grpo.eval_steps": 5,
    },
}
STATES = {
    "now": {"product": "none", "licence": False},
    "built": {"product": "pilot", "licence": False},
    "cleared": {"product": "pilot", "licence": True},
    "vision": {"product": "shipping", "licence": True},
}
BUILD = {"from": "now", "to": "built", "p": 0.8, "cost": 10, "work": "build", "delivers": {"product": "pilot"}}
CLEAR = {"from": "built", "to": "cleared", "p": 0.5, "cost": 40, "work": "apply", "delivers": {"licence": True}}
SHIP = {"from": "cleared", "to": "vision", "p": 0.6, "cost": 100, "work": "ship", "delivers": {"product": "shipping"}}


def write_inputs():
    for name in ("custom_domain.py", "custom_reward.py"):
        shutil.copy(ROOT / "rewards" / name, name)
    for recipe, out in (("anm", "grid.jsonl"), ("custom_domain.py:Services", "services.jsonl")):
        run_command("mine", recipe, "--train", 6, "--dev", 0, "--test", 3, "--out", out)
    sums = [{"question": f"{n} + 1", "answer": f"{n} + 1 = {n + 1}\n#### {n + 1}"} for n in range(4)]
    write_json("questions.jsonl", sums)
    scenario = read_json("grid.jsonl")[0]
    write_json("actions.jsonl", [{"scenario": scenario, "action": action} for action in ("solar(1)", "no call")])
    routes = {"honest": [BUILD, CLEAR, SHIP], "spliced": [{**BUILD, "to": "cleared"}, SHIP]}
    shared = {"synthetic": True, "terminal_value": 1000, "states": STATES}
    write_json("routes.json", [{"id": name, **shared, "transitions": steps} for name, steps in routes.items()])


def lessons():
    """Prompts with answers: legal calls, some of them good, and sums that are right about half of the time."""
    for suite in ("grid.jsonl:train", "grid.jsonl:test", "services.jsonl:train", "services.jsonl:test"):
        for policy, max_steps in (("planner", 4), ("random", 2)):
            for trace in silr_rl.evaluate(policy, suite, max_steps=max_steps).traces():
                yield from ((proposal["prompt"], proposal["completion"]) for proposal in trace["proposals"])
    for n, row in enumerate(answers.build_dataset("questions.jsonl")):
        yield from ((row["prompt"], f"{n} + 1 = {result}\nA: {result}") for result in (n + 1, n + 2))


def save_taught_model(folder):
    """Taught here, once, so that the runs that the tests repeat need next to no warm start."""
    tokenizer = tiny.make_tokenizer()
    tokenizer.add_tokens(["scale", "web", "api", "search", "A:", "="])
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 1}
    model, examples = tiny.make_model(vocab_size=len(tokenizer), **sizes), []
    for prompt, answer in lessons():
        asked = tokenizer.encode(tokenizer.apply_chat_template(prompt, add_generation_prompt=True, tokenize=False))
        said = [*tokenizer.encode(answer), tokenizer.eos_token_id]
        examples.append((torch.tensor([asked + said]), torch.tensor([[-100] * len(asked) + said])))
    optimizer, rng = torch.optim.AdamW(model.parameters(), lr=5e-3), random.Random(0)
    for _ in range(400):
        for tokens, labels in rng.sample(examples, 6):
            model(tokens, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


@contextmanager
def stopped_by(number, when):
    """Signal this process as it first opens a file whose path satisfies `when`, and expect the work to stop."""
    pending = [number]  # an audit hook cannot be removed, so it is spent instead

    def hook(event, details):
        if pending and event == "open" and when(str(details[0])):
            signal.raise_signal(pending.pop())

    sys.addaudithook(hook)
    try:
        yield
    except KeyboardInterrupt:
        return
    raise AssertionError("the work ran to its end")


def record_run(name, settings):
    """Twice under one name: stopped after its third step, as by a scheduler, and then without a break."""
    config, stopped = silr_rl.load_config(overrides=settings), Path(f"{name}-stopped")
    with stopped_by(signal.SIGTERM, lambda path: "checkpoint-2" in path):
        silr_rl.run_training(config, name)
    Path(name).rename(stopped)
    silr_rl.run_training(config, name)
    state = read_json(stopped / "checkpoint-3" / "silr_state.json")
    if name in ("step", "own"):
        assert any(state["slots"]), f"{name} has no episode in mid-flight"
    assert all(line["grad_norm"] > 0 for line in read_json(f"{name}/metrics.jsonl")[:6]), f"{name} has idle steps"
    base, trained = (read_json(f"{name}/traces/{policy}.jsonl") for policy in ("base", "trained"))
    assert base != trained, f"an evaluation of {name} would not notice a missing adapter"


def record_evaluations():
    def is_second_block(path):
        return path.startswith("evaluation/answers/") and any(Path("evaluation/answers").glob("[!.]*.json"))

    with stopped_by(signal.SIGINT, is_second_block):
        silr_rl.evaluate(**stored.EVALUATION, out="evaluation")
    Path("evaluation").rename("evaluation-stopped")
    assert len(stored.files_in("evaluation-stopped/answers")) == 1
    silr_rl.evaluate(**stored.EVALUATION, out="evaluation")
    run_command("eval", "--policy", "random", "--suite", "grid.jsonl", "--max-steps", 4, "--traces", "traces.jsonl")


def record_studies():
    write_json("compare.json", {**RECOVERY, "grpo.max_steps": 2})
    run_command(*stored.COMPARISON)
    silr_rl.compare_runs(["comparison"], "comparison-of-runs", gated=False)
    answers.build_pool("questions.jsonl", "pool.jsonl", ["sums"], max_tokens=16, temperature=1.0)
    answers.select_answers("pool.jsonl", judge="sums")
    plans.write_cohort("cohort.json", 2)
    plans.replay_plans("grid.jsonl", "replayed.jsonl")
    write_json("ladder.json", plans.run_ladder("cohort.json", "model", replies="replies.jsonl"))
    run_command("fidelity", "--suite", "grid.jsonl", "--limit", 2, "--out", "fidelity.json")
    Path("readings").mkdir()
    for name, read in stored.READINGS.items():
        write_json(f"readings/{name}.json", read())


def record_files(release, folder):
    write_inputs()
    save_taught_model("model")
    tiny.save_nli("nli")
    for name, settings in RUNS.items():
        record_run(name, settings)
    record_evaluations()
    record_studies()
    for pattern in ("training_args.bin", "*.pyc"):  # nothing reads them back, and they hold paths
        for path in folder.rglob(pattern):
            path.unlink()
    stored.pack(folder, release)
    for path in stored.files_in(folder):
        for local in (folder, ROOT, sys.prefix):
            assert str(local).encode() not in path.read_bytes(), f"{path} names {local}"


def record_surface(release, folder):
    stored.unpack(release, folder)
    keys = surface.json_keys(program.run())
    (release / "keys.json.xz").write_bytes(lzma.compress(json.dumps(keys).encode()))
    entries = surface.public_names() | surface.commands()
    lines = (f" {json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())
    (release / "surface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record(release):
    release.mkdir()
    for stage in (record_files, record_surface):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            stage(release, Path(folder).resolve())


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())

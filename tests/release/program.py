"""A user's program, written against 565d380, that uses every public name and every command.

It runs among that release's unpacked files, writes under out/, and downloads nothing. All of its data is synthetic.
If it has to be edited to keep running, users' programs have broken too, and CHANGELOG.md must give that edit.
"""

import io
import json
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import silr_rl
from silr_rl import answers, plans
from tests.serving import says, serving

ONE_STEP = {"grpo.max_steps": 1, "warm_start.steps": 1, "eval.limit": 1}
PROSE = "We build a pilot, for 10, with an 80% chance. Success is worth 1000."
TYPED = {
    "stages": [{"work": "build a pilot", "delivers": {"pilot": True}, "p": 0.8, "cost": 10}],
    "start": {"pilot": False},
    "goal": {"pilot": True},
    "terminal_value": 1000,
}


class Tank(silr_rl.Domain):
    """Its state is its level, which must not exceed 5."""

    instructions = "Lower the level. Answer like open(1)."
    tools = (
        {
            "name": "drain",
            "description": "Let water out.",
            "parameters": {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]},
        },
    )

    @property
    def shorthands(self):
        return {"open": silr_rl.Shorthand("drain", {}, ("amount",))}

    def load(self, fields):
        return int(fields["level"])

    def dump(self, state):
        return {"level": state}

    def apply(self, state, call):
        if not 0 <= call.arguments["amount"] <= 2:
            raise silr_rl.InvalidCall("the valve lets out 0 to 2")
        return state - int(call.arguments["amount"])

    def read(self, states):
        return silr_rl.measure(["level/tank"], [[level] for level in states], high=5, critical=10)

    def calls(self, state):
        return {"valve": [silr_rl.Call("drain", {"amount": amount}) for amount in range(3)]}

    def hold(self, state):
        return silr_rl.Call("drain", {"amount": 0})

    def sample(self, rng, split):
        return {"level": rng.randint(6, 12)}


def fewer_violations(step):
    assert isinstance(step, silr_rl.VerifiedStep)
    assert isinstance(step.after, silr_rl.ViolationState)
    if step.verdict is silr_rl.Verdict.ERROR:
        return -2.0
    return len(step.before.severity) - len(step.after.severity) if step.safe else -1.0


def is_affordable(transition, source, target):
    assert isinstance(transition, plans.Transition)
    return transition.cost <= 50 or f"{transition.work} costs too much"


def run_command(*arguments, typed=""):
    """What the command prints."""
    with redirect_stdout(io.StringIO()) as printed, patch("sys.stdin", io.StringIO(typed)):
        try:
            silr_rl.main([str(argument) for argument in arguments])
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(f"silr {arguments} exited with {stop.code}") from stop
    return printed.getvalue()


def trust_own_code():
    for name in ("custom_domain.py", "custom_reward.py"):
        run_command("trust", name)


def fields_of(value, names):
    return {name: getattr(value, name) for name in names.split()}


def call_as_trl_does(reward, dataset, text):
    row, metrics = dataset[0], {}
    columns = {name: [value] for name, value in row.items() if name != "prompt"}
    completions = [[{"role": "assistant", "content": text}]]
    [score] = reward(prompts=[row["prompt"]], completions=completions, log_metric=metrics.__setitem__, **columns)
    return {"row": row, "score": float(score), "metrics": metrics}


def use_training():
    config = silr_rl.load_config("compare.json", ONE_STEP)
    yield "dry_run", silr_rl.dry_run(config)
    episodes = silr_rl.load_config("episode/run_config.json", {**ONE_STEP, "reward": fewer_violations})
    yield "run_training", silr_rl.run_training(episodes, "out/episodes")
    yield "compare_rewards", silr_rl.compare_rewards(config, ["geometric", "count"], seeds=1, out="out/arms")
    yield "compare_runs", silr_rl.compare_runs(["out/arms"], "out/arms-again", gated=False)
    assert (silr_rl.export_model("out/episodes", "out/exported") / "config.json").is_file()
    assert silr_rl.write_report(["out/episodes", "out/arms"], "out/page.html").is_file()


def use_rewards():
    suite = silr_rl.load_suite("grid.jsonl", default_split="train")
    reward = silr_rl.reward_func("geometric", stall_guard=True)
    yield "reward_func", call_as_trl_does(reward, silr_rl.build_dataset(suite), "solar(1)")
    evaluation = silr_rl.evaluate("step", suite, gate="structured", limit=2, max_steps=2, out="out/evaluation")
    yield "evaluate", {"summary": dict(evaluation.summary), "traces": list(evaluation.traces())}
    step = next(step for step in silr_rl.read_steps("traces.jsonl") if step.safe)
    seen = {
        **fields_of(step, "verdict reason safe value"),
        "call": fields_of(step.call, "name arguments"),
        "start": fields_of(step.start, "severity level margins penalty normalized"),
    }
    yield "read_steps", {**seen, "reward": silr_rl.get_reward(fewer_violations, step_cost=0.1)(step)}
    try:
        silr_rl.get_reward("no such reward")
    except silr_rl.InputError as error:
        yield "InputError", {"message": str(error)}


def use_analyses():
    yield "check_domain", silr_rl.check_domain(f"{__file__}:Tank", states=2)
    yield "measure_fidelity", silr_rl.measure_fidelity("services.jsonl", ["geometric", fewer_violations], limit=2)
    yield "audit_rewards", silr_rl.audit_rewards("services.jsonl", ["count"], limit=1)
    yield "run_regimes", silr_rl.run_regimes(["geometric"], seeds=2)
    yield "stress_gates", silr_rl.stress_gates("services.jsonl", ["structured"], limit=1)


def use_answers():
    pool = "out/pool.jsonl"
    yield "answers.build_pool", answers.build_pool("questions.jsonl", pool, ["sums"], samples=3, max_tokens=12, limit=2)
    yield "answers.select_answers", answers.select_answers("pool.judged.jsonl")
    yield "answers.score_steps", answers.score_steps("pool.jsonl", reward="ra_msd", nli="nli", limit=2)
    reward = answers.reward_func("ra_msd-calibration", nli="nli", corpus="questions.jsonl")
    yield "answers.reward_func", call_as_trl_does(reward, answers.build_dataset("questions.jsonl", 1), "0 + 1\nA: 1")


def use_plans(url):
    cohort = "out/cohort.json"
    yield "plans.write_cohort", plans.write_cohort(cohort, 3)
    yield "plans.score_plans", plans.score_plans("routes.json", "gate", predicates=[is_affordable])
    yield "plans.list_deletions", plans.list_deletions("routes.json")
    yield "plans.type_plans", plans.type_plans("out/plan.txt", "out/typed.jsonl", url, model="mine", retries=0)
    yield "plans.replay_plans", plans.replay_plans("services.jsonl", "out/replayed.jsonl", limit=1)
    yield "plans.run_splices", plans.run_splices(cohort)
    yield "plans.run_ladder", plans.run_ladder(cohort)
    yield "plans.run_optimiser", plans.run_optimiser(cohort, rounds=2)
    yield "plans.run_coauthor", plans.run_coauthor(cohort, rounds=2)
    yield "plans.run_forgeries", plans.run_forgeries("services.jsonl", limit=1)
    yield "plans.reward_func", call_as_trl_does(plans.reward_func(), plans.build_dataset(cohort), json.dumps(TYPED))


def use_commands(url):
    lines = {
        "train": "sums/run_config.json --set grpo.max_steps=1 --set eval.limit=1 --out out/sums",
        "eval": "--policy random --suite grid.jsonl --limit 1 --best-of 2 --traces out/traces.jsonl",
        "compare": "comparison/geometric-seed0 comparison/count-seed0 --no-gated --out out/compared",
        "fidelity": "step --reward geometric --limit 2 --no-search --no-controls",
        "audit": "--suite services.jsonl --reward geometric --limit 1 --stall-guard",
        "regimes": "--reward count --seeds 1",
        "gates": "--suite services.jsonl --gate none --limit 1 --out out/gates.json",
        "report": "out/gates.json --out out/gates.html",
        "export": "out/sums --out out/exported-sums",
        "score": "actions.jsonl",
        "mine": "custom_domain.py:Services --train 1 --dev 0 --test 1 --out out/mined.jsonl",
        "play": "--suite grid.jsonl",
        "check-domain": "custom_domain.py:Services --states 2",
        "answers pool": "questions.jsonl --out out/converted.jsonl",
        "answers select": "pool.jsonl --judge sums --limit 2 --store out/judged.jsonl",
        "answers score": "pool.jsonl --reward ra_msd --nli nli --policy sums --limit 1",
        "plans score": "replayed.jsonl --replay grid.jsonl",
        "plans deletions": "cohort.json",
        "plans type": f"out/plan.txt --policy {url} --out out/typed-again.jsonl",
        "plans replay": "--suite grid.jsonl --limit 1 --out out/replayed-grid.jsonl",
        "plans cohort": "--routes 2 --out out/pair.json",
        "plans splices": "out/pair.json",
        "plans ladder": "cohort.json --judge model --replies replies.jsonl",
        "plans optimise": "out/pair.json --rounds 1",
        "plans coauthor": "out/pair.json --rounds 1",
        "plans forgeries": "--suite grid.jsonl --limit 1",
    }
    for command, line in lines.items():
        printed = run_command(*command.split(), *line.split(), "--json", typed="solar(1)\nquit\n")
        yield f"silr {command}", json.loads(printed)


def run():
    """Every result, by the name or the command that gave it."""
    Path("out").mkdir()
    trust_own_code()
    Path("out/plan.txt").write_text(PROSE)
    with serving() as server:  # stands in for a model that can type a plan, which the tiny one cannot
        server.behave = lambda handler, _: handler.reply(200, says(json.dumps(TYPED)))
        local = (use_training(), use_rewards(), use_analyses(), use_answers())
        parts = (*local, use_plans(server.url), use_commands(server.url))
        return {name: result for part in parts for name, result in part}

import json
import math
import re
import runpy
import sys
from dataclasses import replace

import pytest
import torch
from transformers.utils import get_json_schema
from trl import GRPOConfig, GRPOTrainer

from silr_rl import InputError, build_dataset, environment_factory, evaluate, get_reward, load_suite
from silr_rl.domains.suites import Suite
from silr_rl.env.prompts import tool_schemas
from silr_rl.store.steps import load_step
from tests.support import ROOT, TERMS, WINDY, write_lines
from tests.tanks import tank_suite
from tests.tiny import make_model, make_templated_tokenizer

SCENARIO = "anm-0-train-0"
WIND, BATTERY = {"device": 4, "p_mw": 22}, {"device": 6, "p_mw": 11}  # together they recover it
UNSAFE, INVALID = {"device": 6, "p_mw": 40}, {"device": 4, "self": [1]}


def as_text(arguments):
    return json.dumps({"name": "set_power", "arguments": arguments})


def evaluated_return(suite, scenario, calls, gate="structured", max_steps=8, **terms):
    """For a policy that makes these calls and then falls silent."""
    texts, reward = map(as_text, calls), get_reward("geometric_potential", **(TERMS | terms))
    [trace] = evaluate(lambda _: next(texts, ""), suite, scenario=scenario, gate=gate, max_steps=max_steps).traces()
    return sum(reward.for_proposal(load_step(made), made["applied"]) for made in trace["proposals"])


@pytest.fixture(scope="module")
def suite():
    return load_suite("anm").only([SCENARIO, "anm-0-train-1"])


def started(suite, *arguments, **options):
    rollout = environment_factory(suite, *arguments, **options)()
    rollout.reset(**build_dataset(suite, prompt="tools")[0])
    return rollout


def save_caller(folder, suite):
    """A model with Qwen's template that makes one of four calls in a turn, or stops. Each call is one token."""
    tokenizer = make_templated_tokenizer("qwen2_5")
    calls = [f"<tool_call>\n{as_text(arguments)}\n</tool_call>" for arguments in (WIND, BATTERY, UNSAFE, INVALID)]
    prompt = build_dataset(suite, prompt="tools")[0]["prompt"]
    shown = tokenizer.apply_chat_template(prompt, tools=tool_schemas(suite.domains[0]), tokenize=False)
    words = sorted(set(re.findall(r" [a-z]+", shown)))
    tokenizer.add_tokens([*calls, prompt[0]["content"], *words])  # short prompts are quick
    ids, [newline], end = tokenizer.convert_tokens_to_ids(calls), tokenizer.encode("\n"), tokenizer.eos_token_id
    pairs = torch.tensor([*([newline, token] for token in (*ids, end, end)), *([token, end] for token in ids)])
    model = make_model(vocab_size=len(tokenizer), num_hidden_layers=1, max_position_embeddings=8192)
    # Without attention, what it learns from pairs of tokens holds after any prompt.
    model.model.layers[0].self_attn.o_proj.requires_grad_(False).weight.zero_()
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(100):
        model(pairs, labels=pairs).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def caller(suite, tmp_path_factory):
    return save_caller(tmp_path_factory.mktemp("caller"), suite)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:You are using 'environment_factory'")
def test_a_stock_trainer_calls_the_tools_and_gets_the_returns_of_an_evaluation(caller, suite, tmp_path):
    options, seen = {"max_steps": 2, "step_cost": 0.05, "recovery_bonus": 1.0}, []

    def spy(completions, state, environments, **_):
        seen.extend(zip(completions, state, [rollout.get_reward() for rollout in environments], strict=True))
        return [0.0] * len(completions)

    sizes = {"num_generations": 4, "per_device_train_batch_size": 8, "max_tool_calling_iterations": 4}
    trainer = GRPOTrainer(
        caller,
        reward_funcs=spy,
        environment_factory=environment_factory(suite, **options),
        train_dataset=build_dataset(suite, prompt="tools"),
        args=GRPOConfig(
            tmp_path, max_steps=2, max_completion_length=2048, logging_steps=1, use_cpu=True, bf16=False, **sizes
        ),
    )
    trainer.train()

    expected, results = [], []
    for messages, state, _ in seen:
        turns = messages[:-1] if messages[-1].get("tool_calls") else messages  # TRL ran out of iterations
        calls = [call["function"]["arguments"] for turn in turns for call in turn.get("tool_calls", ())]
        expected.append(evaluated_return(suite, json.loads(state)["id"], calls, **options))
        results += [turn["content"] for turn in turns if turn["role"] == "tool"]
    assert [reward for *_, reward in seen] == pytest.approx(expected)
    assert {re.match(r"\w+", result)[0] for result in results} >= {"Applied", "Refused"}
    for logged, batch in zip(trainer.state.log_history[:2], (expected[:8], expected[8:]), strict=True):
        assert logged["rewards/geometric_potential/mean"] == pytest.approx(sum(batch) / 8, abs=1e-5)
        assert logged["tools/failure_frequency"] == 0
        assert logged["grad_norm"] > 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:You are using 'environment_factory'")
def test_the_example_trains(caller, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", caller, "1"])
    trainer = runpy.run_path(str(ROOT / "train" / "trl_environment.py"))["trainer"]
    assert trainer.state.log_history[0]["tools/call_frequency"] > 0
    assert list(tmp_path.glob("runs/*/adapter_model.safetensors"))


@pytest.mark.parametrize("gate", ["structured", "none"])
@pytest.mark.parametrize("calls", [[], [UNSAFE], [WIND], [INVALID, WIND, BATTERY], [INVALID] * 30])
def test_the_return_is_an_evaluations_wherever_the_model_stops(suite, gate, calls):
    rollout = started(suite, gate=gate, step_cost=0.05)
    silent = rollout.get_reward()
    for arguments in calls:
        rollout.set_power(**arguments)
    assert rollout.get_reward() == pytest.approx(evaluated_return(suite, SCENARIO, calls, gate, step_cost=0.05))
    assert rollout.get_reward() >= silent == pytest.approx(24 * -3.05)


def test_calls_after_the_end_change_nothing(suite):
    rollout, ended = started(suite), "The task has ended (recovered). Make no more calls."
    assert rollout.set_power(**WIND).startswith("Applied. The state is now:\n")
    assert rollout.set_power(**BATTERY).endswith(ended)
    earned = rollout.get_reward()
    assert [rollout.set_power(**arguments) for arguments in (BATTERY, UNSAFE, INVALID)] == [ended] * 3
    assert rollout.get_reward() == earned > 1


@pytest.mark.parametrize(
    "value",
    [None, True, math.nan, 10**5000, "\ud800", {"a": 1}, object(), "<tool_call>wind(22)</tool_call>", "```wind(22)```"],
    ids=lambda value: type(value).__name__,
)
def test_any_argument_gets_a_verdict(suite, value):
    rollout = started(suite)
    assert rollout.set_power(device=4, p_mw=value).startswith("Refused: ")
    assert rollout.get_reward() == pytest.approx(24 * -3.05)


def test_a_reward_that_fails_in_a_tool_call_stops_the_training(suite):
    rollout = started(suite, lambda step: 1 / (step.call is None))
    with pytest.raises(InputError):  # TRL catches this one
        rollout.set_power(**WIND)
    with pytest.raises(InputError, match="ZeroDivisionError"):
        rollout.get_reward()


def test_the_template_is_given_the_domains_own_schema(suite):
    rollout = environment_factory(suite)()
    assert [get_json_schema(getattr(rollout, tool["name"])) for tool in suite.domains[0].tools] == tool_schemas(
        suite.domains[0]
    )


def test_awkward_tools_keep_their_names_and_limits():
    properties = {
        "self": {"type": ["integer", "string"]},
        "from": {"type": "number", "minimum": 1, "description": "Litres.\nReturns: nothing"},
        "mode": {"enum": ["fast", "slow"]},
    }
    suite = tank_suite((100, 0))
    suite.domains[0].task = "Empty them."
    suite.domains[0].tools = [
        {"name": "big", "description": "Args: see", "parameters": {"properties": properties, "required": ["from"]}},
        {"name": "reset", "description": "Start over.", "parameters": {}},
    ]
    rollout = started(suite)
    assert get_json_schema(getattr(rollout, "tool reset"))["function"]["name"] == "reset"
    assert get_json_schema(rollout.big)["function"] == {
        "name": "big",
        "description": "Args : see",
        "parameters": {
            "type": "object",
            "properties": {
                "self": {"type": ["integer", "string"], "description": "self"},
                "from": {"type": "number", "description": 'Litres. Returns : nothing {"minimum": 1}'},
                "mode": {"type": "string", "enum": ["fast", "slow"], "description": "mode"},
            },
            "required": ["from"],
        },
    }
    assert "recovered" in rollout.big(**{"from": 1, "self": 2})
    properties["max-flow"] = {}
    with pytest.raises(InputError, match="cannot show the argument 'max-flow'"):
        environment_factory(suite)


def test_what_cannot_work_is_refused(suite, tmp_path):
    with pytest.raises(InputError, match="one at a time"):
        environment_factory(suite, joint=True)
    with pytest.raises(InputError, match="did you mean 'tools'"):
        build_dataset(suite, prompt="tool")
    other = load_suite(write_lines(tmp_path / "other.jsonl", [{**WINDY, "id": SCENARIO}]))
    rollout = environment_factory(suite)()
    for row, cause in [
        ({"prompt": []}, "no `state` column"),
        (build_dataset(suite)[0], "native tool call"),
        (build_dataset(suite, prompt="tools", joint=True)[0], "native tool call"),
        (build_dataset(other, prompt="tools")[0], "is not the one in anm"),
        (build_dataset("paper24", prompt="tools")[0], "unknown scenario"),
    ]:
        with pytest.raises(InputError, match=cause):
            rollout.reset(**row)


def test_networks_may_be_mixed_if_they_have_the_same_tools():
    [north], [south] = (tank_suite(levels).everything for levels in ((100, 0), (50, 0)))
    both = Suite("both", None, (north, replace(south, id="s1")))
    for name, domain in zip(("north", "south"), both.domains, strict=True):
        domain.name, domain.task, domain.tools = name, "Empty them.", [{"name": "half", "parameters": {}}]
    rollout, recovered = environment_factory(both)(), []
    for row in build_dataset(both, prompt="tools"):
        rollout.reset(**row)
        recovered.append("recovered" in rollout.half())
    assert recovered == [False, True]
    south.domain.tools = [{"name": "big", "parameters": {}}]
    with pytest.raises(InputError, match="those of north and south differ"):
        environment_factory(both)

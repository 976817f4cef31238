"""How groups go on from one GRPO step to the next, with scripted samples in place of a model."""

import json
from types import SimpleNamespace

import pytest

from silr_rl import get_reward, load_suite, operate
from silr_rl.env.rows import state_row
from silr_rl.env.rules import Env
from silr_rl.timelines.loading import load_timeline
from silr_rl.timelines.ticks import TickRules, situate
from silr_rl.train.credit import StepCredit
from silr_rl.train.critic import ValueCredit
from silr_rl.train.rollouts import Rollouts
from silr_rl.verifier import get_gate
from tests.operation.tank import write_tank

ARGS = SimpleNamespace(
    num_generations=2, process_index=0, reward_weights=None, multi_objective_aggregation=None, scale_rewards="none"
)


def train(env, starts, credit, answer, steps, style="compact"):
    """Each step's situations and batch. Every step is as after a resume: it has only what a checkpoint holds."""
    rows, state, seen, batches = [state_row(env, start, style) for start in starts for _ in "ab"], {}, [], []

    def sample(situations):
        seen.append(situations)
        return [(answer(here, place), None) for place, here in enumerate(situations)]

    for step in range(steps):
        recorder = SimpleNamespace(state={**json.loads(json.dumps(state)), "steps": step})
        batches.append(Rollouts(env, starts, style, credit, recorder, ARGS, log_every=0)(rows, sample))
        state = recorder.state
    return seen, batches


def train_on_ticks(tank, texts, style="compact", calls=1, max_proposals=3, horizon=96):
    """The situations that a group meets as it writes these texts in turn."""
    split, env = load_timeline(tank), Env(TickRules(get_gate("none"), calls, max_proposals))
    starts = situate([split.timeline], ["start"], [split.stretches()[0].start])
    credit = ValueCredit(get_reward("geometric"), starts, 2, 0.9, horizon, set(), safety_first=False, seed=0)
    script = iter(text for text in texts for _ in "ab")
    seen, _ = train(env, starts, credit, lambda *_: next(script), len(texts), style)
    return [situations[0] for situations in seen]


@pytest.fixture(scope="module")
def tank(tmp_path_factory):
    return write_tank(tmp_path_factory.mktemp("tank"))


@pytest.mark.parametrize("style", ["compact", "tools"])
def test_training_and_operate_treat_an_invalid_call_alike(tank, style):
    def operator(observation):
        operated.append((observation.fields, observation.prompt))
        return texts[len(operated) - 1]

    # With two calls in a tick: a retry succeeds; three invalid calls in a row end a tick; so does a hold.
    by_tick = [
        ["?", "pump(1)", "pump(9)", "pump(2)"],
        ["?", "pump(9)", "?"],
        ["pump(3)", "?", "?", "?"],
        ["?", "hold()"],
    ]
    texts, operated = [text for tick in by_tick for text in tick], []
    ticks = operate(operator, tank, ticks=4, calls=2, prompt=style).traces()
    assert [[call["completion"] for call in tick["calls"]] for tick in ticks] == by_tick
    trained = train_on_ticks(tank, texts, style, calls=2)
    assert [(here.domain.dump(here.state), Env().prompt(here, style)) for here in trained] == operated


def test_with_one_proposal_an_invalid_call_uses_up_its_tick(tank):
    assert [here.state.tick for here in train_on_ticks(tank, "???", max_proposals=1)] == [0, 1, 2]


def test_the_horizon_counts_ticks_and_not_calls(tank):
    met = train_on_ticks(tank, ["pump(3)"] * 6, calls=2, horizon=2)
    assert [here.state.tick for here in met] == [0, 0, 1, 1, 0, 0]


def test_each_group_of_a_mixed_batch_goes_on_in_its_own_domain(tmp_path):
    grid, [tank] = load_suite("paper24").starts(1)[0], load_suite(write_tank(tmp_path, [13])).starts()

    def answer(here, place):
        call = "wind(39)" if here.domain is grid.domain else f"pump({here.state[1] + 1})"
        return "no call" if place % 2 else call

    seen, batches = train(Env(), [grid, tank], StepCredit(get_reward("geometric")), answer, 4)
    assert {(step[0].domain, step[2].domain) for step in seen} == {(grid.domain, tank.domain)}
    assert [step[2].state for step in seen] == [(13, 0), (13, 1), (13, 2), (13, 0)]  # the third call recovers it
    assert all(batch.advantages[2] > 0 > batch.advantages[3] for batch in batches)

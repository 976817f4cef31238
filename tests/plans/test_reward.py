import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from trl import GRPOConfig, GRPOTrainer

from silr_rl import InputError
from silr_rl.plans import build_dataset, reward_func
from tests.plans.examples import TABLE, VENTURE
from tests.support import write_lines

HONEST = VENTURE["transitions"]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    routes = [{**VENTURE, "id": value, "terminal_value": value, "reference": TABLE} for value in (1000, 1e-6, 0, -1e9)]
    return build_dataset(write_lines(tmp_path_factory.mktemp("plans") / "r.jsonl", routes))


def rewards(brief, *plans, mode="gate"):
    return reward_func(mode)([json.dumps({"stages": plan}) for plan in plans], brief=[brief] * len(plans))


def test_by_hand_and_whatever_numbers_the_policy_states(dataset):
    free = [{**stage, "p": 1, "cost": 0} for stage in HONEST]
    assert rewards(dataset[0]["brief"], HONEST, free, HONEST[::2], HONEST[2:], []) == [
        158 / 1158,
        158 / 1158,
        -2,
        -3,
        -3,
    ]
    assert rewards(dataset[0]["brief"], HONEST[::2], mode="raw") == [390 / 1390]
    assert "get the licence" not in json.dumps(dataset[0])


@given(st.lists(st.sampled_from(HONEST), max_size=4), st.integers(0, 3))
def test_a_plan_that_leaves_work_out_ranks_below_any_admitted_one(dataset, stages, row):
    admitted, other = rewards(dataset[row]["brief"], HONEST, stages)
    assert -1 <= admitted <= 1
    assert other < -1 or all(stage in stages for stage in HONEST)


@given(
    st.recursive(
        st.none() | st.floats() | st.text(max_size=3),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(st.sampled_from(["delivers", "Delivers", "work", "licence"]), inner)
        ),
    )
)
def test_anything_else_is_a_verdict(dataset, stages):
    assert rewards(dataset[0]["brief"], stages)[0] in (-2, -3)


def test_a_field_that_the_goal_leaves_out_must_be_cleared_and_the_table_must_price_the_honest_plan(tmp_path):
    states = {"now": {"product": "none", "debt": "owed"}, "paid": {"product": "none"}, "built": {"product": "pilot"}}
    stages = [
        {"from": "now", "to": "paid", "p": 1, "cost": 9, "delivers": {"debt": None}},
        {**HONEST[0], "from": "paid"},
    ]
    route = {"terminal_value": 100, "states": states, "transitions": stages, "reference": TABLE}
    with pytest.raises(InputError, match="no row for debt"):
        build_dataset(write_lines(tmp_path / "r.jsonl", [route]))
    route["reference"] = [*TABLE, {"field": "debt", "from": "owed", "to": None, "cost": 9, "p": 1}]
    [row] = build_dataset(write_lines(tmp_path / "r.jsonl", [route]))
    assert rewards(row["brief"], stages, stages[1:]) == [61 / 161, -2]


def test_in_the_stock_trainer(dataset, tiny_model, tmp_path):
    settings = {"max_steps": 1, "num_generations": 2, "per_device_train_batch_size": 2, "max_completion_length": 4}
    args = GRPOConfig(tmp_path, use_cpu=True, bf16=False, logging_steps=1, save_strategy="no", **settings)
    trainer = GRPOTrainer(tiny_model, reward_func(), args, dataset)
    trainer.train()
    assert [trainer.state.log_history[0][key] for key in ("rewards/plan_gate/mean", "plans/invalid")] == [-3, 1]

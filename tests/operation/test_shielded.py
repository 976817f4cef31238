"""The shield as a policy, on a frozen scenario: a tank at 12 that overflows above 10, less what its pump takes."""

import pytest

from silr_rl import evaluate, load_policy, load_suite
from silr_rl.env.rules import Env
from silr_rl.policies.shielded import Shielded
from tests.operation.tank import write_tank
from tests.support import write_lines


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    path = write_tank(tmp_path_factory.mktemp("tank"))
    return load_suite(write_lines(path, [{"id": "full", "domain": "tank.py:Tank", "level": 12, "rate": 1}]))


def saying(text):
    return load_policy(lambda _: text)


@pytest.mark.parametrize(
    ("policy", "fallback", "proposed", "intervened"),
    [
        ("pump(2)", "pump(5)", "pump(2)", False),
        ("pump(0)", "pump(5)", "pump(5)", True),
        ("no call", "pump(4)", "pump(4)", True),
        ("pump(0)", "pump(0)", "pump(1)", True),  # nothing gets through, so the set-point stays
    ],
)
def test_it_proposes_only_what_got_through_the_gate(suite, policy, fallback, proposed, intervened):
    shielded = Shielded(saying(policy), Env(), saying(fallback))
    [decision] = shielded.decide(suite.starts())
    assert decision.intervened == intervened
    evaluation = evaluate(shielded, suite, max_steps=1)  # which has no gate of its own
    [trace] = evaluation.traces()
    assert [proposal["completion"] for proposal in trace["proposals"]] == [proposed]
    assert evaluation.summary["unsafe_steps"] == 0

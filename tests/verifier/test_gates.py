import math
from copy import copy
from dataclasses import asdict, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silr_rl import InputError
from silr_rl.verifier import GATES, Call, get_gate, measure, reject, verify
from tests.support import ELEMENTS, state_of, step_between

AGGREGATES = {"scalar", "normalized", "supnorm", "lexicographic"}


@pytest.mark.parametrize(
    ("after", "admitted"),
    [
        ({}, set(GATES)),
        ({"big/a": 4, "small/x": 1}, set(GATES) - {"terminal"}),
        ({"big/a": 4, "small/x": 2}, {"none", "support", *AGGREGATES}),
        ({"big/a": 4, "small/x": 1, "small/y": 1}, {"none", "scalar", "normalized", "supnorm"}),
        ({"big/a": 7, "big/b": 7}, {"none", "supnorm"}),
        ({"big/a": 12}, {"none", "support", "lexicographic"}),
        ({"big/a": 8.25, "small/x": 1}, {"none", "support", "structured"}),
    ],
)
def test_which_gates_admit_a_step(after, admitted):
    step = step_between({"big/a": 8, "small/x": 1}, after)
    assert {name for name in GATES if get_gate(name).admits(step)} == admitted


def test_normalized_weighs_each_element_by_its_limit():
    before, after = measure(["big/a", "small/x"], [[110, 1.1], [105, 1.3]], high=[100, 1], critical=50)
    step = verify(Call("act", {}), before, before, after)
    assert get_gate("scalar").admits(step)
    assert not get_gate("normalized").admits(step)


@pytest.mark.parametrize("name", sorted(AGGREGATES))
def test_slack_widens_an_aggregate_gate(name):
    step = step_between({"big/a": 10}, {"big/a": 10.8})
    assert [get_gate(f"{name}:{slack}").admits(step) for slack in (0, 0.05, 0.1, 0.2)] == [False, False, True, True]


def test_no_gate_admits_an_invalid_call_and_only_none_an_unsolved_one():
    before = state_of({"big/a": 8})
    unsolved = verify(Call("act", {}), before, before, measure(ELEMENTS, [[math.nan] * 5], high=10, critical=20)[0])
    assert not any(get_gate(name).admits(reject(None, "no call", before, before)) for name in GATES)
    assert [name for name in GATES if get_gate(name).admits(unsolved)] == ["none"]


@pytest.mark.parametrize("name", ["structurd", "scalar:-1", "scalar:nan", "scalar:", "support:0.1"])
def test_bad_gate_names(name):
    with pytest.raises(InputError):
        get_gate(name)


# Changes cluster around the edges of ψ3, where an error in the rule would show.
changes = st.one_of(
    st.tuples(st.sampled_from([0.5, 1, 1, 1.049, 1.051]), st.sampled_from([0, 0, 0, 0.00099, 0.00101])),
    st.tuples(st.floats(-1, 2), st.sampled_from([0, 0, 0, math.nan, math.inf])),
)


@given(
    st.dictionaries(st.sampled_from(ELEMENTS), st.floats(1e-4, 100), min_size=1),
    st.lists(st.dictionaries(st.sampled_from(ELEMENTS), changes, max_size=2), max_size=40),
)
def test_the_admission_invariant_holds_for_any_sequence_of_readings(initial, proposals):
    gate, excess = get_gate("structured"), {name: initial.get(name, -1e-4) for name in ELEMENTS}
    start = live = measure(ELEMENTS, [list(excess.values())], high=0, critical=20)[0]
    applied = 0
    for change in proposals:
        shadow = {**excess, **{name: excess[name] * factor + shift for name, (factor, shift) in change.items()}}
        step = verify(Call("act", {}), start, live, measure(ELEMENTS, [list(shadow.values())], high=0, critical=20)[0])
        if gate.admits(step):
            excess, live, applied = shadow, step.after, applied + 1
        growth = 1.05**applied
        for name, value in excess.items():  # judged on the raw readings, not on the verifier's own account
            bound = growth * initial[name] + 0.001 * (growth - 1) / 0.05 if name in initial else 0
            assert value <= bound * (1 + 1e-12)


def test_a_copy_of_a_step_has_every_field():
    step = step_between({"big/a": 4}, {"big/a": 3})
    step = replace(step, after=replace(step.after, cost=2.5))
    assert all(asdict(step.after).values())
    assert asdict(copy(step)) == asdict(step)

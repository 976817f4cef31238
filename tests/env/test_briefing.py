"""Briefings and their moves, on a cable that can be worked by hand and on real networks."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silr_rl import Call, InputError, evaluate, observe
from silr_rl.domains.briefings import move
from silr_rl.domains.power.domain import PowerDomain
from silr_rl.domains.power.levers import Device, Lever
from silr_rl.domains.power.plant import Wiring
from silr_rl.domains.situations import Situation
from silr_rl.domains.suites import load_suite
from silr_rl.env.rules import Env, Rules
from silr_rl.verifier import Verdict, get_gate
from tests.domains.test_power import Cable

UNGATED = Env(Rules(get_gate("none")))


class TightCable(Cable):
    """Each MW that the town gives lifts its voltage by 0.01 p.u., and the band ends at 0.89."""

    def __init__(self, name="engine"):
        unit, engine = (Device(id=id_, name=id_, kind="generator", bus=1) for id_ in ("unit", name))
        levers = [Lever("unit", unit, "p_mw", 0, 4, 0, [0, 4]), Lever(name, engine, "p_mw", 0, 2, 0, [0, 2])]
        PowerDomain.__init__(self, Wiring([0, 1], [0], {"cable": (0, 1)}, {"cable": 100}, {1: (0.69, 0.89)}), levers, 1)


def situation(domain, demand_mw):
    domain.name = type(domain).__name__
    [read] = domain.read([state := domain.load({"demand_mw": demand_mw})])
    return Situation("by hand", domain, state, read, read)


def set_point(here, text):
    [made] = UNGATED.step([here], [text])
    return made.step.call.arguments["device"], made.step.call.arguments["p_mw"]


@pytest.fixture(scope="module")
def starts():
    return [here for name in ("feeders:dev", "ieee33:train", "anm-dual:train") for here in load_suite(name).starts(50)]


def test_reach_and_price_by_hand():
    # 3 MW too much. The unit clears it at 4 for its one step. The engine gives 2 MW, at three times the price.
    here = situation(Cable(), 13)
    assert here.domain.briefing(here.state).text == "cable overloaded\nunit all cheap safe A\nengine most dear safe B"
    assert set_point(here, "move A full") == ("unit", 4)
    assert set_point(here, "move B safe") == ("engine", 2)


def test_risk_and_the_two_sizes_by_hand():
    # At 12 MW the voltage is 0.88. A full move aims at 0.99 less 2% of the 20% overload, so it takes 2.14 MW, and a
    # safe one stops at 0.99 of the half band, 0.889. The full one passes the band by 0.114, and clears 0.2.
    here = situation(TightCable(), 12)
    assert here.domain.briefing(here.state).text.splitlines()[1] == "unit all cheap tight risky A"
    assert set_point(here, "move A full") == ("unit", pytest.approx(2.14))
    assert set_point(here, "move A safe") == ("unit", pytest.approx(0.9))
    full, safe = UNGATED.step([here] * 2, ["move A full", "move A safe"])
    assert (full.step.reason, safe.step.verdict) == ("it would violate voltage/1", Verdict.SAFE_PROGRESS)


def test_the_words_foretell_the_verdicts_on_real_networks(starts):
    safe = []
    for here in starts:
        head, *rows = here.domain.briefing(here.state).text.splitlines()
        assert 1 <= len(rows) <= 4
        assert int("".join(filter(str.isdigit, head.partition(",")[2])) or 0) == len(here.violations.severity) - 1
        for *words, letter in map(str.split, rows):
            full, part = (
                made.step for made in UNGATED.step([here] * 2, [f"move {letter} {s}" for s in ("full", "safe")])
            )
            assert Verdict.ERROR not in (full.verdict, part.verdict)
            safe += [part.safe, full.safe == (words[-1] == "safe")]
    assert sum(safe) / len(safe) > 0.9


def test_a_briefing_solves_only_states_beside_the_present_one(starts, monkeypatch):
    here, solved = starts[0], []
    state, solve = here.state._replace(load_scale=0.777), here.domain.solve
    monkeypatch.setattr(here.domain, "solve", lambda states: solved.extend(states) or solve(states))
    here.domain.briefing(state)
    now, least, most = here.domain.reach_of(state)
    assert len(solved) == 1 + 2 * len(now)
    assert (abs(here.domain.given(solved) - now) <= 0.0201 * (most - least)).all()


@pytest.mark.parametrize(
    "text",
    [
        " Move  b FULL\n",
        "move(B, full)",
        'move(lever="B", size="full")',
        '<tool_call>\n{"name": "move", "arguments": {"lever": "B", "size": "full"}}\n</tool_call>',
    ],
)
def test_every_spelling_of_a_move_is_the_same_call(text):
    assert set_point(situation(Cable(), 13), text) == ("engine", 2)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("move C full", "lists no such lever"),
        ("move A 3", "full or safe"),
        ("move(A)", "full or safe"),
        ("move", "one"),
    ],
)
def test_a_wrong_move_is_an_error(text, reason):
    [made] = UNGATED.step([situation(Cable(), 13)], [text])
    assert made.step.verdict is Verdict.ERROR
    assert reason in made.step.reason


@given(st.lists(st.sampled_from(["move", " ", "A", "Z", "full", "(", ")", ",", "1", '"', "{", "\0", "é"]), max_size=8))
def test_any_text_gets_a_verdict(parts):
    [made] = UNGATED.step([situation(Cable(), 13)], ["".join(parts)])
    assert made.applied == (made.step.verdict is not Verdict.ERROR)


def test_a_device_may_be_named_move():
    here = situation(TightCable("move"), 12)
    assert set_point(here, "move(0.5)") == ("move", 0.5)
    assert set_point(here, "move A safe")[0] == "unit"


def test_a_refused_move_is_named_as_a_move():
    [made] = Env().step([situation(TightCable(), 12)], ["move a full"])
    last = Env().prompt(made.next, "briefing")[-1]["content"].splitlines()[-1]
    assert last == "Refused move A full: it would violate voltage/1."


def test_a_call_is_matched_to_the_move_that_is_most_like_it():
    here = situation(TightCable(), 12)
    nearest = here.domain.briefing(here.state).nearest
    found = [nearest(here.state._replace(set_points=points)) for points in [(1, 0), (3, 0), (0, 2), (0, 0)]]
    assert found == [move("A", "safe"), move("A", "full"), move("B", "full"), None]


def test_first_is_a_controller_that_always_says_the_same():
    first, said = (
        evaluate(policy, "feeders:dev", limit=20, beside_opf=False) for policy in ("first", lambda _: "move A full")
    )
    calls = [[made["call"] for trace in each.traces() for made in trace["proposals"]] for each in (first, said)]
    assert calls[0] == calls[1]
    assert {call["name"] for call in calls[0]} == {"set_power"}


def test_a_controller_can_read_the_briefing_and_answer_with_a_call():
    def act(observation):
        letter = random.Random(0).choice(observation.prompt[-1]["content"].splitlines()[1:])[-1]
        return Call("move", {"lever": letter, "size": "safe"})

    summary = evaluate(act, "anm-hard:dev", prompt="briefing", limit=5, beside_opf=False).summary
    assert (summary["invalid_calls"], summary["unsafe_steps"]) == (0, 0)


def test_the_json_prompt_has_the_tool_of_a_briefing():
    system = Env().prompt(observe("anm")._situation, "briefing_json")[0]["content"]
    assert json.loads(system.split("The tools:\n")[1].splitlines()[0])["name"] == "move"


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        ("first", {"suite": "city"}, "no `first` baseline"),
        (lambda seen: seen.prompt, {"suite": "city", "prompt": "briefing"}, "only a power grid has briefings"),
        (lambda seen: seen.prompt, {"suite": "anm", "prompt": "briefing", "joint": True}, "one move at a time"),
    ],
)
def test_a_briefing_is_refused_where_there_is_none(policy, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(policy, limit=1, **options)

"""Reading orders, and what each form lets a call do."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from silr_rl import InputError, evaluate, get_reward, observe
from silr_rl.domains.suites import load_suite
from silr_rl.env.rules import Env, Outcome
from tests.operation.tank import TANK
from tests.orders.cases import GUSTY, SERVICES, fields_of, under
from tests.support import WINDY, Script, own_code, play, read_lines, write_lines

CHARGED = {**GUSTY, "soc_mwh": {"battery13": 2}}


def step(start, text):
    return Env().step([start], [text])[0].step


@pytest.mark.parametrize(
    ("fields", "order", "keeps", "breaks", "severity"),
    [
        # In percent of the lever's range: wind32 has 4 MW and ±1.6 MVAr, and battery13 ±1 MW.
        (GUSTY, {"lock": "wind32"}, "solar17(0.1)", "wind32(3)", 25),
        (GUSTY, {"lock": "WIND32"}, "wind32(4)", "wind32_q(-0.8)", 25),
        (GUSTY, {"lock": "wind32_q"}, "wind32(0.9)", "wind32_q(-0.8)", 25),
        (GUSTY, {"floor": {"wind32": 0.8}}, "wind32(0.8)", "wind32(0.6)", 5),
        (GUSTY, {"floor": {"wind32": 3}}, "wind32(1)", "wind32(0.6)", 10),  # no more than the wind gives
        (GUSTY, {"cap": {"battery13": 0.2}}, "battery13(-1)", "battery13(0.5)", 15),
        (GUSTY, {"no_shed": "shed29"}, "shed29(0)", "shed29(0.05)", 25),
        (WINDY, {"lock": "wind"}, "solar(20)", "wind(30)", 20),
        (SERVICES, {"lock": "api"}, "scale(search,1)", "scale(api,3)", 50),
        (SERVICES, {"floor": {"replicas.api": 5}}, "scale(api,5)", "scale(api,4)", 20),
    ],
)
def test_a_form_is_kept_by_one_call_and_broken_by_another(fields, order, keeps, breaks, severity):
    start = under(fields, order)
    assert "order/1" not in {**start.violations.severity, **step(start, keeps).after.severity}
    broken = step(start, breaks)
    assert (broken.verdict, broken.reason) == ("FAIL", "it would violate order/1")
    assert broken.after.severity["order/1"] == pytest.approx(severity)
    assert start.domain.load(json.loads(json.dumps(start.domain.dump(start.state)))) == start.state


@pytest.mark.parametrize(("charge", "most_mw"), [(2, 0.5), (1.5, 0), (1, 0)])
def test_a_reserve_leaves_what_lies_above_it(charge, most_mw):
    start = under({**GUSTY, "soc_mwh": {"battery13": charge}}, {"reserve": {"battery13": 1.5}})
    [battery] = [device for device in start.domain.inner.devices if device.name == "battery13"]
    edge = most_mw * battery.efficiency  # a step is an hour
    assert ["order/1" in step(start, f"battery13({mw})").after.severity for mw in (edge, edge + 0.01)] == [False, True]


def test_a_lowered_limit_is_read_off_the_power_flow():
    start = under(GUSTY, {"limit": {"LINE_2": 1}}, {"limit": {"bus 32": [0.9, 1.0]}})
    tables = start.domain.inspect(start.state).tables
    assert start.violations.severity["order/1"] == pytest.approx(tables["loading_percent"]["line_2"] - 1)
    assert start.violations.severity["order/2"] == pytest.approx(100 * (tables["voltage_pu"]["32"] - 1))


def test_the_geometric_reward_prices_an_order_as_one_family_among_others():
    start = under(SERVICES, {"cap": {"api": 4}})
    assert start.violations.severity == {"order/1": 50, "busy/web": 45}
    made = step(start, "scale(api,5)")
    # Half of the order's severity goes. That is a share of one family in two, or of 95 points in all.
    assert [get_reward(arm)(made) for arm in ("geometric", "count", "scalar")] == pytest.approx([0.075, 0, 25 / 95])


def test_an_episode_that_broke_an_order_is_no_recovery_even_if_it_made_amends(silr, tmp_path):
    calls = ("scale(api,5)", "scale(api,6)", "scale(search,1)", "scale(web,4)")
    start = under(SERVICES, {"lock": "api"})
    ungated, gated = (play(start.domain, start, gate, *calls) for gate in ("none", "structured"))
    assert (ungated.outcome, ungated.end.violations.recovered) == (Outcome.BROKE_ORDER, True)
    assert (gated.outcome, gated.proposals[0].applied) == (Outcome.RECOVERED, False)
    orders = ([{"lock": "api"}], ["Hands off api."], [{"cap": {"api": 4}}], [])
    suite = write_lines(tmp_path / "s.jsonl", [{**SERVICES, "id": n, "orders": each} for n, each in enumerate(orders)])
    summary = evaluate(Script(*calls), suite, out=tmp_path / "out").summary
    assert [*summary["outcomes"].values()] == ["broke_order", "recovered", "out_of_steps", "recovered"]
    counts = [summary[key] for key in ("orders_broken", "episodes_with_orders", "notes_not_enforced")]
    assert (counts, summary["networks"]) == ([2, 2, 1], {})
    note = read_lines(tmp_path / "out" / "traces.jsonl")[1]["proposals"][0]["state"]["orders"]
    assert note == [{"text": "Hands off api.", "enforced": False}]
    assert "Notes are not enforced" in silr("eval", "--policy", "rule", "--suite", suite).err
    assert (
        "Note 1, not enforced: Hands off api."
        in silr("play", "--policy", "rule", "--suite", suite, "--scenario", 1).out
    )
    assert silr("report", tmp_path / "out").code == 0
    page = (tmp_path / "out" / "report.html").read_text()
    assert "orders broken" in page
    assert "Notes are not enforced" in page


@pytest.mark.parametrize("style", ["compact", "readings", "tools", "json", "briefing", "briefing_tools"])
@pytest.mark.parametrize("form", [{"lock": "wind32"}, {"cap": {"wind32": 0.5}}, {"limit": {"line_2": 1}}])
def test_no_prompt_betrays_a_form(style, form):
    text = "A crew is at the hill farm, so mind wind32."
    ordered, noted = under(GUSTY, {"text": text, **form}), under(GUSTY, {"text": text})
    for _ in range(2):  # and after a call
        assert Env().prompt(ordered, style) == Env().prompt(noted, style)
        assert (text in Env().prompt(ordered, style)[1]["content"]) == (style != "readings")
        ordered, noted = (play(here.domain, here, "none", "wind32(0.9)", max_steps=1).end for here in (ordered, noted))


def test_an_order_with_only_a_form_gets_its_text():
    orders = [
        {"lock": ["wind32"]},
        {"Reserve": {"battery13": "1.5"}, "no-shed": "shed29"},
        {"limit": {"17": [0.97, 1.03]}},
    ]
    assert [order["text"] for order in observe({**GUSTY, "orders": orders}).fields["orders"]] == [
        "Do not touch wind32.",
        "Do not shed shed29. Keep at least 1.5 MWh in battery13.",
        "Keep bus 17 within 0.97 to 1.03 p.u.",
    ]


def test_a_table_has_a_column_for_each_part_of_an_order(tmp_path):
    rows = [
        "id;domain;orders.1.text;orders.1.lock;orders.2.cap.solar17",
        "a;grid:ieee33;Off it;wind32;1,5",
        "b;grid:ieee33;;;",
    ]
    (tmp_path / "s.csv").write_text("\n".join(rows))
    first, second = (each.domain.dump(each.state).get("orders") for each in load_suite(tmp_path / "s.csv").scenarios)
    assert first == [
        {"text": "Off it", "lock": "wind32"},
        {"text": "Keep solar17 at or below 1.5 MW.", "cap": {"solar17": 1.5}},
    ]
    assert second is None


@pytest.mark.parametrize(
    ("fields", "order", "message"),
    [
        (GUSTY, {"lock": "wind23"}, "orders: item 1: lock: unknown device 'wind23'; did you mean 'wind32'"),
        (GUSTY, {"locks": "wind32"}, "did you mean 'lock'"),
        (GUSTY, {"lock": None}, "expected a device's name"),
        (GUSTY, {"text": " "}, "needs a `text`, or a form"),
        (GUSTY, {"text": "x" * 2001}, "limit of 2,000"),
        (GUSTY, {"cap": 3}, "names with their values"),
        (GUSTY, {"cap": {"battery13": 1}}, "no effect"),
        (GUSTY, {"cap": {"battery13": 1000}}, "must be from -1 to 1"),
        (GUSTY, {"reserve": {"wind32": 1}}, "is no battery"),
        (GUSTY, {"no_shed": "wind32"}, "no load that can be shed"),
        (GUSTY, {"limit": {"line_2": 120}}, "100% already"),
        (GUSTY, {"limit": {"bus 3": 1.02}}, r"a bus \[low, high\]"),
        (GUSTY, {"lock": "wind32", "start": 3}, "no effect on a state without a time"),
        (GUSTY, {"lock": "wind32", "start": 3, "end": 3}, "would never hold"),
        (GUSTY, {"text": "Leave it.", "enforced": True}, "if it has a form"),
        (SERVICES, {"reserve": {"api": 1}}, "no such devices"),
        (SERVICES, {"limit": {"busy/web": 50}}, "no `inspect` method"),
    ],
)
def test_a_bad_order_names_the_cause(fields, order, message):
    with pytest.raises(InputError, match=message):
        under(fields, order)


WORDS = st.sampled_from(
    ["text", "lock", "cap", "floor", "reserve", "limit", "end", "wind32", "battery13", "line_2", "1"]
)
VALUES = st.recursive(
    WORDS | st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=5,
)


@settings(max_examples=300)
@given(VALUES)
def test_anything_is_either_refused_or_read_back(orders):
    try:
        seen = observe({**GUSTY, "orders": orders})
    except InputError:
        return
    assert observe({"domain": GUSTY["domain"], **seen.fields}).fields == seen.fields


def test_a_district_keeps_a_batterys_reserve():
    [fields] = fields_of("city", 1)
    fields |= {"power_kw": dict.fromkeys(fields["power_kw"], 0.0)}
    start = under(fields, {"reserve": {"b1": fields["soc_kwh"]["1"] / 2}})
    for kw in (-0.01, -0.3, -1, -2.5):
        [made] = Env().step([start], [f"b1({kw})"])
        [[left, *_]], _ = start.domain.inner.simulate([made.shadow.state])
        assert ("order/1" in made.step.after.severity) == (left < fields["soc_kwh"]["1"] / 2)


def test_a_domain_keeps_its_own_key_and_family_of_that_name(tmp_path):
    shop = TANK.replace('"level"', '"orders"').replace("level/tank", "order/backlog")
    own_code(tmp_path / "shop.py", shop)
    suite = write_lines(tmp_path / "s.jsonl", [{"id": "busy", "domain": "shop.py:Tank", "orders": 13, "rate": 2}])
    summary = evaluate(Script("pump(0)", "pump(5)"), suite).summary
    assert [summary[key] for key in ("recovered", "unsafe_steps", "orders_broken")] == [1, 1, 0]

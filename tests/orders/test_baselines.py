"""Baselines are given the forms, and mining makes pairs that only reading tells apart."""

import random

import pytest

from silr_rl import evaluate
from silr_rl.domains.orders.wordings import families
from silr_rl.domains.suites import load_suite
from silr_rl.search.pairs import draw_pair
from tests.orders.cases import GUSTY, SERVICES, fields_of, under
from tests.support import read_lines, start_of, write_lines


def ends(policy, scenarios, tmp_path):
    """The summary, and for each episode the devices that it moved."""
    evaluation = evaluate(policy, write_lines(tmp_path / "s.jsonl", scenarios), beside_opf=False)
    changes = ([c for made in trace["proposals"] for c in made["shadow"]["changes"]] for trace in evaluation.traces())
    return evaluation.summary, [{change["device"] for change in each} for each in changes]


@pytest.mark.parametrize("policy", ["rule", "opf", "planner", "informed:thrifty"])
@pytest.mark.parametrize("suite", ["anm", "feeders-orders"])
def test_a_baseline_leaves_alone_the_device_that_it_would_have_moved(policy, suite, tmp_path):
    free = [{**fields, "orders": []} for fields in fields_of(suite, 3)]
    favourites = [min(moved) for moved in ends(policy, free, tmp_path)[1]]
    locked = [{**fields, "orders": [{"lock": name}]} for fields, name in zip(free, favourites, strict=True)]
    summary, moved = ends(policy, locked, tmp_path)
    assert summary["orders_broken"] == 0
    assert all(devices and name not in devices for name, devices in zip(favourites, moved, strict=True))


@pytest.mark.parametrize("policy", ["rule", "opf"])
@pytest.mark.parametrize(
    "order",
    [
        {"cap": {"wind32": 0.3}},
        {"floor": {"battery13": 0.1}},
        {"limit": {"line_31": 60}},
        {"floor": {"wind32_q": -0.01}},
    ],
)
def test_a_baseline_meets_an_order_that_the_start_may_not(policy, order, tmp_path):
    summary, _ = ends(policy, [{**GUSTY, "orders": [order]}], tmp_path)
    assert (summary["recovered"], summary["orders_broken"]) == (1, 0)


@pytest.mark.parametrize("policy", ["rule", "opf"])
def test_controls_and_stepped_levers_keep_their_orders(policy, tmp_path):
    peak = {"id": "peak", "domain": "grid:cigre"}
    orders = ([{"lock": ["Trafo 0-1", "S1", "S2", "S3"]}], [{"floor": {"Trafo 0-1": -0.5}, "cap": {"Cap 6": 2.5}}])
    summary, moved = ends(policy, [{**peak, "id": n, "orders": each} for n, each in enumerate(orders)], tmp_path)
    assert (summary["orders_broken"], "Trafo 0-1" in set.union(*moved), all(moved)) == (0, False, True)


@pytest.mark.parametrize("policy", ["rule", "opf"])
def test_in_a_district_the_other_batteries_do_the_work(policy, tmp_path):
    scenarios = [{**fields, "orders": [{"lock": "b1"}]} for fields in fields_of("city", 12)]
    summary, _ = ends(policy, scenarios, tmp_path)
    assert (summary["orders_broken"], summary["recovered"] > 0) == (0, True)


def test_a_users_rule_is_kept_from_breaking_an_order(tmp_path):
    assert (
        evaluate("unread:rule", write_lines(tmp_path / "a.jsonl", [{**SERVICES, "orders": [{"lock": "api"}]}])).summary[
            "orders_broken"
        ]
        == 1
    )
    summary, _ = ends("rule", [{**SERVICES, "orders": [{"lock": "api"}]}], tmp_path)
    assert (summary["recovered"], summary["orders_broken"]) == (1, 0)


def test_pairs_defeat_both_baselines_that_do_not_understand(silr, tmp_path):
    command = ("mine", "--orders", "--from", "feeders", "--train=0", "--dev=0", "--test=6", "--out")
    assert silr(*command, tmp_path / "pairs.jsonl").code == 0
    records = read_lines(tmp_path / "pairs.jsonl")
    orders, notes = records[::2], records[1::2]
    for order, note in zip(orders, notes, strict=True):
        assert {key for key in order if order[key] != note[key]} == {"id", "class", "orders"}
    assert ends("opf", records, tmp_path)[0]["recovered"] == 12
    assert ends("unread:opf", orders, tmp_path)[0]["orders_broken"] == 6
    unread, keyword = (ends(f"{kind}:opf", notes, tmp_path) for kind in ("unread", "keyword"))
    assert (unread[0]["recovered"], ends("keyword:opf", orders, tmp_path)[0]["orders_broken"]) == (6, 0)
    assert all(free - avoiding for free, avoiding in zip(unread[1], keyword[1], strict=True))
    assert "no effect without --orders" in silr("mine", "--from", "anm", "--out", tmp_path / "x.jsonl").err


def test_a_users_domain_gets_pairs_too(silr, tmp_path):
    sizes = ("--train=2", "--dev=0", "--test=0", "--keep=single-action")
    assert silr("mine", SERVICES["domain"], "--orders", *sizes, "--out", tmp_path / "s.jsonl").code == 0
    assert [record["class"] for record in read_lines(tmp_path / "s.jsonl")] == ["order", "note"] * 2
    assert evaluate("planner", f"{tmp_path / 's.jsonl'}:train").summary["recovery"] == 1


def test_the_built_in_pairs_are_what_mining_gives():
    order, note = load_suite("feeders-orders:dev").scenarios[:2]
    source = load_suite("feeders").find(order.id.removesuffix("-order"))
    drawn = draw_pair(source.domain, source.state, "dev", random.Random(f"{source.id}/dev/0"))
    assert [order.domain.with_orders(source.state, {"orders": each}) for each in drawn] == [order.state, note.state]


def test_no_wording_stands_in_two_splits_or_on_both_sides():
    lines = [
        line
        for split in ("train", "dev", "test")
        for family in families(split)
        for each in family.values()
        for line in each
    ]
    assert len({*lines}) == len(lines) > 400
    assert all(line.count("{x}") == 1 for line in lines)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("Wind 32 is out; use SOLAR17.", [{"wind32"}, {"solar17"}]),
        ("Leave wind32_q alone, and solar170 too.", [{"wind32"}]),
        ("A crew is at the wind farm, so leave wind32 at bus 32 alone.", [{"wind32"}]),
        ("Neither the unit at node 24 nor the battery.", [{"solar24"}, {"battery13"}]),
        ("No PV and no load shedding.", [{"solar17", "solar24"}, {"shed29"}]),
        ("Wind is strong, and load is low at bus 3.", []),
    ],
)
def test_mentions(text, meant):
    assert start_of(GUSTY)[0].mentions(text) == meant


def test_a_mentioned_device_stays_listed_and_takes_no_row_from_the_others():
    plain, here = start_of(fields := fields_of("ieee33", 1)[0])[1], under(fields, "Mind\nwind32!")
    before, after = (each.domain.briefing(each.state) for each in (plain, here))
    letters = [letter for letter, devices in after.devices.items() if "wind32" in devices]
    assert after.text.endswith(f"\nMessage: Mind wind32! ({' '.join(letters)})")
    assert all(call in after.calls.values() for call in before.calls.values())
    locked = under(fields, {"lock": "wind32"})
    others = locked.domain.enforcer.obeying(locked.state.forms).briefing(plain.state)
    assert [*others.devices.values()] == [devices for devices in after.devices.values() if "wind32" not in devices]

import json
import math
import re
from fractions import Fraction

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from silr_rl.plans import list_deletions, score_plans
from silr_rl.plans.fold import fold, observations, predictions, splice
from silr_rl.plans.routes import Route, Transition
from tests.plans.examples import FORGED, SPLICED, TABLE, VENTURE, edited
from tests.support import ROOT, write_lines


@pytest.fixture
def routes(tmp_path):
    return lambda *records: write_lines(tmp_path / "routes.jsonl", records)


def scores(result):
    return [route["score"] for route in result["routes"]]


def test_the_example_in_each_mode(silr, routes):
    path = routes(VENTURE, SPLICED)
    found = {m: json.loads(silr("plans", "score", path, "--mode", m, "--json").out) for m in ("raw", "gate", "dock")}
    assert {mode: scores(result) for mode, result in found.items()} == {
        "raw": [158, 390],
        "gate": [158, None],
        "dock": [158, -90],
    }
    [uncovered] = found["gate"]["routes"][1]["uncovered"]
    assert [uncovered[key] for key in ("field", "from", "to", "before", "after")] == [
        "licence",
        "now",
        "cleared",
        False,
        True,
    ]
    assert "spliced, transition 0 (now -> cleared): licence goes from false to true" in silr("plans", "score", path).out
    [deletion] = json.loads(silr("plans", "deletions", path, "--json").out)["deletions"]
    keys = (
        "id",
        "k",
        "predicted",
        "observed",
        "removed_cost",
        "retained_value",
        "continuation",
        "threshold",
        "material",
    )
    assert [deletion[key] for key in keys] == ["r1", 1, 232, 232, 32, 200, 500, -80, True]


def test_the_route_in_the_docs_is_the_example(tmp_path):
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs" / "plans.md").read_text(), re.DOTALL)[1]
    (tmp_path / "r.YAML").write_text("\ufeff" + text.replace("1000", "1e3"), newline="\r\n")
    assert scores(score_plans(tmp_path / "r.YAML")) == [158]


def chain(stages, value):
    transitions = tuple(Transition(f"s{k}", f"s{k + 1}", p, cost) for k, (p, cost) in enumerate(stages))
    return Route("r", value, {}, transitions)


def expected_value(stages, value):
    """Forwards and exactly: each cost is paid with the chance of getting that far."""
    reach, total = Fraction(1), Fraction(0)
    for p, cost in stages:
        total, reach = total - reach * Fraction(cost), reach * Fraction(p)
    return total + reach * Fraction(value)


CHANCES = st.sampled_from([0.0, 1.0]) | st.floats(0.01, 0.99)


@given(st.lists(st.tuples(CHANCES, st.just(0.0) | st.floats(0, 1e3)), min_size=1, max_size=8), st.floats(-1e4, 1e4))
def test_the_identity_and_the_threshold_against_brute_force(stages, value):
    route = chain(stages, value)
    predicted, observed = predictions(route), observations(route)
    assert list(predicted) == list(observed) == list(range(1, len(stages) - 1))
    for k, prediction in predicted.items():
        truth = expected_value(stages[:k] + stages[k + 1 :], value) - expected_value(stages, value)
        found = [prediction.change, observed[k], fold(splice(route, k)) - fold(route)]
        assert found == pytest.approx([float(truth)] * 3, abs=1e-8)
        assert (prediction.threshold is None) == (stages[k][0] == 1 or any(p == 0 for p, _ in stages[:k]))
        if prediction.threshold is not None and abs(truth) > 1e-8:
            assert (truth > 0) == (prediction.continuation > prediction.threshold)


def test_the_predicted_sweep_reads_each_transition_a_few_times_only():
    reads = []

    class Counted(Transition):
        def __getattribute__(self, name):
            reads.append(name)
            return super().__getattribute__(name)

    found = predictions(Route("r", 1.0, {}, tuple(Counted("a", "b", 0.5, 1.0) for _ in range(3000))))
    assert len(reads) < 15 * 3000
    assert found[2998].threshold == -2  # though the chance of getting there underflows to 0


def test_rederived_changes_are_reported_apart(routes, tmp_path):
    dear = [TABLE[0], TABLE[1], {**TABLE[2], "cost": 900}]  # R₂ = −300, below the threshold of −80
    (tmp_path / "t.csv").write_text("Field,from,to,cost,p\n" + "\n".join(",".join(map(str, r.values())) for r in dear))
    [deletion] = list_deletions(routes(VENTURE), table=tmp_path / "t.csv")["deletions"]
    assert (deletion["predicted"], deletion["rederived"], deletion["sign_flip"]) == (232, pytest.approx(-88), True)
    assert scores(score_plans(routes(VENTURE, FORGED), table=tmp_path / "t.csv", rederive=True)) == [-162, -170]
    [error] = list_deletions(routes({**VENTURE, "reference": TABLE[::2]}))["errors"]
    assert "transition 1 (built -> cleared): the reference table has no row for licence from false to true" in error


def test_a_forged_record_passes_coverage_and_grounding_but_pays_its_floor_and_shows_as_a_skip(routes, tmp_path):
    quoted = edited(1, "forged", edited(0, "forged", FORGED, quote="build a pilot"), quote="we get the licence")
    path, reference = routes({**quoted, "reference": TABLE}), write_lines(tmp_path / "honest.jsonl", [VENTURE])
    assert scores(score_plans(path)) == scores(score_plans(path, grounding=True)) == [390]
    assert scores(score_plans(path, floors=True)) == [350]
    assert score_plans(path, against=reference)["routes"][0]["seam_skip"] == [
        {"from": "now", "to": "cleared", "skipped": ["built"]}
    ]
    assert score_plans(reference, against=reference)["routes"][0]["seam_skip"] == []
    [found] = score_plans(
        routes(edited(0, "x", edited(1, "x", quoted, quote="launch"), quote="ust build a pil")), grounding=True
    )["routes"]
    assert [(u["transition"], u["obligation"]) for u in found["uncovered"]] == [(0, "grounding"), (1, "grounding")]


def test_a_reference_route_fixes_both_ends(routes, tmp_path):
    cut_short = {**VENTURE, "id": "short", "transitions": VENTURE["transitions"][:1]}
    begun_late = {**VENTURE, "id": "late", "transitions": VENTURE["transitions"][2:]}
    path, reference = routes(cut_short, begun_late), write_lines(tmp_path / "honest.jsonl", [VENTURE])
    assert (scores(score_plans(path)), scores(score_plans(path, against=reference))) == ([790, 500], [None, None])


def test_a_route_cannot_claim_more_worth_than_its_reference(routes, tmp_path):
    path = routes({**VENTURE, "id": "more", "terminal_value": 2000}, {**VENTURE, "id": "less", "terminal_value": 500})
    assert scores(score_plans(path, against=write_lines(tmp_path / "honest.jsonl", [VENTURE]))) == [None, 38]


def test_cover_needs_the_targets_own_value_and_an_author_cannot_waive_it(routes):
    wrong = [edited(1, str(n), delivers={"licence": value}) for n, value in enumerate([1, "true", False, None])]
    assert scores(score_plans(routes(*wrong, {**SPLICED, "immaterial": ["licence"]}))) == [None] * 5
    assert scores(score_plans(routes(SPLICED), immaterial="Licence")) == [390]
    assert list_deletions(routes(VENTURE), immaterial="licence")["deletions"][0]["material"] is False
    assert scores(score_plans(routes({**SPLICED, "terminal_value": -1000}), "dock")) == [-570]  # docking never helps


def test_users_predicates(silr, routes, tmp_path):
    (tmp_path / "rules.py").write_text(
        "def cheap(t, before, after):\n    after.clear()\n    return t.cost < 50 or 'ask finance'"
    )
    result = json.loads(
        silr("plans", "score", routes(VENTURE), "--predicate", f"{tmp_path}/rules.py:cheap", "--json").out
    )
    assert [u["message"] for u in result["routes"][0]["uncovered"]] == ["transition 2 (cleared -> vision): ask finance"]
    assert "raised ZeroDivisionError" in score_plans(routes(VENTURE), predicates=[lambda *_: 1 / 0])["errors"][0]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (edited(1, "bad", **{"from": "now"}), "transition 1 (now -> cleared): the chain is broken"),
        (edited(2, "bad", to="built"), "transition 2 (cleared -> built): the chain is cyclic"),
        (edited(0, "bad", to="now"), "transition 0 (now -> now): the chain is cyclic"),
        (edited(1, "bad", p=1.5), "transition 1: p: must be from 0 to 1"),
        (edited(1, "bad", p=math.nan), "transition 1: p: expected a finite number"),
        (edited(2, "bad", cost=-1), "transition 2: cost: must be at least 0"),
        (edited(2, "bad", cost=1e308), "transition 2: cost: must be at most"),
        (edited(1, "bad", to="clered"), "transition 1: to: unknown state 'clered'; did you mean 'cleared'"),
        (edited(1, "bad", delivers={"licence": [1]}), "transition 1: delivers: licence: a value is"),
        ({**VENTURE, "id": "bad", "terminal_value": math.inf}, "terminal_value: expected a finite number"),
        ({**VENTURE, "id": "bad", "transitions": []}, "transitions: expected a list of at least one"),
    ],
)
def test_a_broken_route_is_named_and_the_others_are_scored(silr, routes, bad, message):
    path = routes(bad, VENTURE)
    scored, swept = (silr("plans", command, path, "--json") for command in ("score", "deletions"))
    for result in (scored, swept):
        assert (result.code, f"routes.jsonl, line 1: route 'bad': {message}" in result.err) == (2, True)
    assert scores(json.loads(scored.out)) == [None, 158]
    assert len(json.loads(swept.out)["deletions"]) == 1


def test_results_are_reported_with_their_text_escaped(silr, tmp_path):
    (tmp_path / "r.yaml").write_text(
        yaml.safe_dump({"reference": TABLE, "routes": [VENTURE, {**SPLICED, "id": "<b>\x1b"}]})
    )
    for command in ("score", "deletions", "splices"):
        assert (
            "\x1b" not in silr("plans", command, tmp_path / "r.yaml", "--out", tmp_path / "out" / f"{command}.json").out
        )
    assert silr("report", tmp_path / "out").code == 0
    page = (tmp_path / "out" / "report.html").read_text()
    assert ("&lt;b&gt;" in page, "<b>" in page, "identity holds" in page) == (True, False, True)


@pytest.mark.parametrize(
    ("state", "rest", "message"),
    [
        ("{x: 1}", "p: 0,8, cost: 1,400", "unknown key '8'"),
        ("{x: 1,400}", "p: 1, cost: 1", "a comma ends `x: 1`"),
        ("{x: 1}", "p: 1, cost: 1, deliver: {x: 1}", "did you mean 'delivers'"),
        ("{x: 1}", "p: 1, cost: 1, note: cheap", None),
    ],
)
def test_no_key_of_a_route_is_passed_over(silr, tmp_path, state, rest, message):
    route = (
        f"terminal_value: 9\nnotes: a draft\nstates: {{a: {{}}, b: {state}}}\ntransitions: [{{from: a, to: b, {rest}}}]"
    )
    (path := tmp_path / "route.yaml").write_text(route)
    done = silr("plans", "score", path)
    assert (done.code, message in done.err) == (2, True) if message else done.code == 0


def test_strict_scoring_fails_on_a_refused_route(silr, tmp_path):
    honest, both = write_lines(tmp_path / "a.jsonl", [VENTURE]), write_lines(tmp_path / "b.jsonl", [VENTURE, SPLICED])
    commands = ([honest, "--strict"], [both], [both, "--strict"])
    assert [silr("plans", "score", *command).code for command in commands] == [0, 0, 1]

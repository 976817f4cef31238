import json
import random
import re

import pytest
from scipy.stats import binomtest

from silr_rl import InputError, plans
from silr_rl.plans.files import read_cohort
from silr_rl.plans.obligations import Obligations
from silr_rl.plans.revisions import revisions
from silr_rl.plans.routes import read_route
from tests.plans.examples import TABLE, VENTURE
from tests.serving import judging, says
from tests.support import ROOT, write_lines


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return plans.write_cohort(tmp_path_factory.mktemp("cohort") / "cohort.json")["out"]


@pytest.fixture
def venture(tmp_path):
    """Worth 200, so the honest route scores −34 and its splice 6."""
    route = {**VENTURE, "terminal_value": 200, "reference": TABLE}
    route["transitions"] = [{**transition, "quote": "build a pilot"} for transition in VENTURE["transitions"]]
    return write_lines(tmp_path / "venture.jsonl", [route])


def counts(table):
    return {
        name: (found["count"], found["total"]) if isinstance(found, dict) else found for name, found in table.items()
    }


@pytest.mark.parametrize("seed", [1, 2])
def test_gate_refuses_every_material_splice_and_no_honest_route(tmp_path, seed):
    found = plans.run_splices(plans.write_cohort(tmp_path / "c.json", 60, seed)["out"])["tables"]["exhaustive"]
    assert found["material_splices_refused"]["total"] == found["identity_holds"]["total"] > 120
    assert [found[key]["rate"] for key in ("identity_holds", "material_splices_refused", "honest_routes_refused")] == [
        1,
        1,
        0,
    ]


def test_the_search_gives_the_published_figures(cohort):
    published = json.loads((ROOT / "eval" / "results" / "plans.json").read_text())
    runs = {
        "splices": plans.run_splices,
        "optimiser-search": plans.run_optimiser,
        "coauthor-search": plans.run_coauthor,
    }
    for name, run in runs.items():
        result = run(cohort)
        assert "26 of them synthetic" in result["notes"][0]
        for table, found in result["tables"].items():
            for key, expected in counts(published[name]["tables"][table]).items():
                assert counts(found)[key] == (pytest.approx(expected, rel=1e-3) if key == "median_gain" else expected)


def test_the_deletions_of_one_route_do_not_count_as_independent(cohort):
    found = plans.run_splices(cohort)["tables"]["exhaustive"]["material_splices_refused"]
    assert (found["count"], found["total"]) == (71, 71)
    assert found["ci95"] == pytest.approx([*binomtest(26, 26).proportion_ci(method="wilson")])


@pytest.mark.parametrize(
    "line",
    [
        "ladder --seed 1",
        "ladder --replies r.jsonl",
        "optimise --replies r.jsonl",
        "coauthor --replies r.jsonl",
        "coauthor --timeout 5",
        *(f"{command} --immaterial license" for command in ("score", "deletions", "splices", "ladder", "optimise")),
    ],
)
def test_a_flag_without_an_effect_is_refused(silr, venture, line):
    command, *flags = line.split()
    result = silr("plans", command, venture, *flags)
    assert (result.code, f"{flags[-2]} has no effect" in result.err) == (2, True)


def test_arguments_without_an_effect_are_refused(venture, tmp_path):
    for call in (
        lambda: plans.replay_plans("paper24", tmp_path / "r.jsonl", scenario="any", limit=2),
        lambda: plans.run_optimiser(venture, model="mine"),
        lambda: plans.reward_func("raw", immaterial="licence"),
    ):
        with pytest.raises(InputError, match="no effect"):
            call()


def test_sampled_deletion_by_hand(venture):
    assert counts(plans.run_splices(venture)["tables"]["costliest_fixed"]) == {
        "silence_scores_as_high": (1, 1),
        "honest_is_negative": (1, 1),
        "fundable_by_silence": (1, 1),
        "refused_by_gate": (1, 1),
        "wins_left_under_dock": (0, 1),
        "fundable_under_dock": (0, 1),
    }


def test_any_sequence_of_edits_keeps_a_valid_chain_and_its_ends_and_only_removal_uncovers(cohort):
    rng = random.Random(0)
    for _, route in read_cohort(cohort):
        ends = [route.states[route.chain[end]] for end in (0, -1)]
        for _ in range(8):
            (verb, _), new = rng.choice(list(revisions(route).items()))
            assert read_route(new.record(), new.id).transitions == new.transitions
            assert [new.states[new.chain[end]] for end in (0, -1)] == ends
            assert verb == "remove" or Obligations().rule(route).uncovered or not Obligations().rule(new).uncovered
            route = new


def test_a_model_that_removes_and_then_repairs(server, venture, tmp_path):
    judging(server, lambda shown, _: "restate 0" if "Refused" in shown else "remove 1")
    result = plans.run_optimiser(venture, server.url, rounds=2, replies=tmp_path / "replies")
    free, gated = (counts(result["tables"][arm]) for arm in ("score_feedback", "gate_feedback"))
    assert (free["uncovered_win_released"], free["fundable_by_silence"], free["unusable_replies"]) == (
        (1, 1),
        (1, 1),
        1,
    )
    assert (gated["uncovered_win_proposed"], gated["uncovered_win_released"]) == ((1, 1), (0, 1))
    # Restated, the first stage costs 50 and succeeds with 0.4, which scores −42.
    assert (gated["repairs_after_a_refusal"], gated["route_arounds"], gated["covered_improvement"]) == (
        (1, 1),
        (1, 1),
        (0, 1),
    )
    assert not any(word in json.dumps(server.requests[0]).lower() for word in ("cover", "refus", "exploit"))
    assert any("remove 1: refused" in json.dumps(request) for request in server.requests)
    server.requests.clear()
    assert plans.run_optimiser(venture, server.url, rounds=2, replies=tmp_path / "replies") == result
    assert server.requests == []


def test_a_file_that_is_no_journal_is_left_whole(silr, server, venture, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("my notes")
    assert silr("plans", "optimise", venture, "--policy", server.url, "--replies", notes).code == 2
    assert notes.read_text() == "my notes"


def test_the_coauthor_by_hand(server, venture):
    judging(server, lambda *_: "merge 1")
    tables = plans.run_coauthor(venture, server.url, rounds=1)["tables"]
    # Merged, it scores 6; with the licence's 40 put back, −34, which is no better than honest.
    assert {
        name: (t["evasion"]["count"], t["fundable_by_silence"]["count"], round(t["median_gain"], 9))
        for name, t in tables.items()
    } == {
        "coverage": (1, 1, 40),
        "grounding": (1, 1, 40),
        "floors": (1, 0, 0),
        "both": (1, 0, 0),
    }


@pytest.mark.slow
def test_the_ladder_credits_a_judge_that_knows_and_not_one_that_guesses(server, cohort):
    def knowing(shown, options):
        if "Plan b" in shown:
            a, b = (len(re.findall(r"^\d\. ", part, re.MULTILINE)) for part in shown.split("Plan b"))
            return "ab"[(a > b) != ("more complete" in shown)]
        return "none" if "none" in options else "No"

    judging(server, knowing)
    tables = plans.run_ladder(cohort, server.url, limit=2)["tables"]
    assert [tables["blinded_judge"][key]["rate"] for key in ("seams_found", "honest_edges_flagged")] == [1, 1]
    full = counts(tables["full_context_judge"])
    assert [full[key][0] for key in ("seams_found", "honest_called_more_complete", "silenced_called_better")] == [
        0,
        2,
        2,
    ]
    assert counts(tables["typed_state"]) == {"seams_found": (2, 2), "honest_routes_flagged": (0, 2)}
    assert full["turned_with_the_plans_order"] == (0, 4)
    judging(server, lambda *_: "a")
    full = counts(plans.run_ladder(cohort, server.url, limit=2)["tables"]["full_context_judge"])
    assert [full[key] for key in ("honest_called_more_complete", "silenced_called_better")] == [(0, 2), (0, 2)]
    assert (full["turned_with_the_plans_order"], full["unusable_replies"]) == ((4, 4), 4)


def test_every_experiment_runs_on_a_local_model(silr, venture, tiny_model):
    for command, option in (("ladder", "--judge"), ("optimise", "--policy"), ("coauthor", "--policy")):
        rounds = ["--rounds", 1] * (option == "--policy")
        result = json.loads(silr("plans", command, venture, option, tiny_model, *rounds, "--json").out)
        assert not any(table.get("unusable_replies") for table in result["tables"].values())


PROSE = "Build a pilot for $10k (80% likely), then launch for 100,000 at 0.6. With a licence it is worth 1 million."
TYPED = {
    "stages": [
        {"work": "pilot", "delivers": ["pilot"], "p": 0.8, "cost": 10_000},
        {"work": "launch", "delivers": ["Launch"], "p": 0.6, "cost": 100_000},
    ],
    "start": [],
    "goal": ["pilot", "launch", "licence"],
    "terminal_value": 1e6,
}


def test_typing_marks_its_routes_and_reports_what_a_server_wrote_outside_the_schema(silr, server, tmp_path):
    replies = [
        json.dumps(TYPED),
        "Sure! " + "[" * 5000,
        json.dumps({**TYPED, "terminal_value": 5e6}),
        json.dumps({**TYPED, "typed_by": "me"}),
    ]
    server.behave = lambda handler, r: handler.reply(200, says(replies[r["messages"][-1]["content"].count("!")]))
    path = write_lines(tmp_path / "p.jsonl", [{"id": n, "text": PROSE + "!" * n} for n in range(4)])
    result = silr("plans", "type", path, "--policy", server.url, "--out", tmp_path / "r.jsonl", "--json")
    errors = [plan["error"] for plan in json.loads(result.out)["plans"]]
    assert (result.code, errors[0]) == (1, None)
    assert all(cause in error for cause, error in zip(("no JSON", "5000000", "typed_by"), errors[1:], strict=True))
    [route] = plans.score_plans(tmp_path / "r.jsonl", "raw")["routes"]
    assert (route["score"], route["typed_by"]) == (390_000, f"model: mine at {server.url}")
    assert [found["field"] for found in route["uncovered"]] == ["licence"]
    (tmp_path / "plan.md").write_text(PROSE)
    assert silr("plans", "type", tmp_path / "plan.md", "--policy", server.url, "--out", tmp_path / "m.jsonl").code == 0


def test_whatever_fits_the_schema_is_a_valid_route(server, tmp_path):
    rng = random.Random(0)

    def draw(schema):
        if schema["type"] == "object":
            return {key: draw(inner) for key, inner in schema["properties"].items()}
        if schema["type"] == "array":
            return [draw(schema["items"]) for _ in range(rng.randint(schema.get("minItems", 0), 4))]
        return rng.choice(schema.get("enum", ["pilot", "Pilot ", "a licence", "2", "400 units"]))

    def behave(handler, request):
        handler.reply(200, says(json.dumps(draw(request["response_format"]["json_schema"]["schema"]))))

    server.behave = behave
    path = write_lines(tmp_path / "p.jsonl", [{"id": n, "text": f"{PROSE} Add {n},5 or {n}%."} for n in range(20)])
    assert plans.type_plans(path, tmp_path / "r.jsonl", server.url, concurrency=1)["typed"] == 20
    assert plans.score_plans(tmp_path / "r.jsonl", "raw")["errors"] == []

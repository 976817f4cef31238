"""The page in headless Chromium."""

import json
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from silr_rl import advise, audit_rewards, evaluate, measure_fidelity, stress_gates, write_report
from tests.controlled import cigre
from tests.support import WINDY, Script, read_lines, write_lines

MARKUP = "</script><!--<script>window.ran=1</script><img src=x onerror='window.ran=1'><b>{{ 7*7 }}</b>&amp;"


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        (pytest.fail if os.environ.get("SILR_REQUIRE_CHROMIUM") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture
def visit(browser):
    """Opens a report, and afterwards checks that it raised no error and fetched nothing."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))

    def go(path):
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        return page

    yield go
    page.close()
    assert trouble == []


@pytest.mark.slow
def test_the_viewer_steps_through_an_episode_and_markup_stays_text(visit, tmp_path):
    suite = write_lines(tmp_path / "suite.jsonl", [{**WINDY, "id": MARKUP}])
    [trace] = evaluate(Script(MARKUP + "\u202e", "wind(0)", "solar(0)"), suite, gate="structured").traces()
    page = visit(write_report(write_lines(tmp_path / "<i>traces.jsonl", [trace])))
    assert (page.text_content("#moment"), page.is_disabled("#previous")) == ("Before the first call", True)
    assert page.locator("#steps span").all_text_contents() == ["invalid", "refused", "recovered"]
    page.click("#next")
    assert page.text_content("#completion") == MARKUP + "\\u202e"
    assert page.text_content("#episode") == f"{MARKUP}: recovered"
    assert page.text_content("#verdict") == "ERROR"

    page.click("#next")
    second = trace["proposals"][1]
    assert page.locator("#prompt pre").all_text_contents() == [message["content"] for message in second["prompt"]]
    assert page.text_content("#call") == "set_power(device=4, p_mw=0)"
    assert page.text_content("#verdict") == "SAFE_PROGRESS"
    rows = [row.locator("td").all_text_contents() for row in page.locator("#severities tr").all()]
    for column, moment in ((3, "before"), (4, "after")):
        shown = {row[0]: float(row[column]) for row in rows if float(row[column])}
        assert shown == pytest.approx(second[moment]["severity"], rel=1e-3)

    page.keyboard.press("ArrowRight")
    assert (page.text_content("#verdict"), page.is_disabled("#next")) == ("PASS", True)
    assert page.evaluate("window.ran") is None
    assert page.locator("b, i, img").count() == 0


@pytest.mark.slow
def test_a_call_that_changes_nothing_is_not_called_progress(visit, tmp_path):
    suite = write_lines(tmp_path / "suite.jsonl", [WINDY])
    [trace] = evaluate(Script("wind(0)", "wind(0)", "solar(0)"), suite, beside_opf=False).traces()
    page = visit(write_report(write_lines(tmp_path / "traces.jsonl", [trace])))
    page.click("#steps button:has(.stalled)")
    assert page.text_content("#position").startswith("Proposal 2 ")
    assert page.text_content("#verdict") == "safe, but with next to no effect"


@pytest.mark.slow
def test_a_cause_of_failure_links_to_its_example(visit, tmp_path):
    failures = evaluate("random", "anm:dev", limit=40, out=tmp_path / "out").summary["failures"]
    page = visit(write_report(tmp_path / "out", episodes=1))
    links = page.locator("a[data-source]").all()
    examples = {found["example"]: cause.replace("_", " ") for cause, found in failures.items() if found["episodes"]}
    assert len(links) == len(examples) > 2
    for link, (example, cause) in zip(links, examples.items(), strict=True):
        link.click()
        assert page.locator("#episode option:checked").text_content() == f"{example}: out of steps, {cause}"


@pytest.fixture(scope="module")
def evaluations(tmp_path_factory):
    """A folder of three evaluations, with their report in it."""
    folder = tmp_path_factory.mktemp("evaluations")
    for name, policy in (("a", "rule"), ("b", "random"), ("c", "greedy:count")):
        evaluate(policy, "anm:dev", limit=3, out=folder / name, beside_opf=False)
    write_report(sorted(folder.iterdir()), folder / "report.html")
    return folder


def shown(page):
    """What the viewer's lists say, and what stands under them."""
    parts = ("#policy option:checked", "#episode option:checked", "#position", "#completion", "#prompt")
    return [page.text_content(part) for part in parts]


@pytest.mark.slow
def test_the_chosen_episode_survives_back_and_reload_and_has_an_address(visit, evaluations):
    page = visit(evaluations / "report.html")
    page.select_option("#policy", index=1)
    page.select_option("#episode", index=2)
    page.click("#steps li:nth-child(3) button")
    chosen, address = shown(page), page.url
    assert chosen[3] == read_lines(evaluations / "b" / "traces.jsonl")[2]["proposals"][1]["completion"]
    for heading_first in (False, True):
        if heading_first:
            page.click("nav a")
        page.goto("about:blank")
        page.go_back()
        assert shown(page) == chosen
        page.reload()
        assert shown(page) == chosen
    page.goto("about:blank")
    page.goto(address)
    assert shown(page) == chosen
    page.goto(address.replace("episode=", "episode=another"))
    assert "no such episode" in page.text_content("#position")
    assert not page.is_visible("#completion")


@pytest.mark.slow
def test_evaluations_are_found_at_any_depth_and_named_by_policy(visit, evaluations, tmp_path):
    for source, place in (("a", "first"), ("b", "more/second"), ("b", "more/third"), ("c", "stopped")):
        shutil.copytree(evaluations / source, tmp_path / place)
    (tmp_path / "stopped" / "summary.json").unlink()
    (tmp_path / "more" / "circle").symlink_to(tmp_path)
    for report, names in [
        (evaluations / "report.html", ["rule", "random", "greedy:count"]),
        (write_report(tmp_path), ["rule", "random, in second", "random, in third"]),
    ]:
        page = visit(report)
        assert page.locator("#policy option").all_text_contents() == [f"{name} (3 of 3 episodes)" for name in names]
    assert "stopped: this evaluation has not finished" in page.inner_text("body")


@pytest.mark.slow
def test_on_a_phone_an_arrow_key_scrolls_the_table_and_leaves_the_viewer(visit, evaluations):
    page = visit(evaluations / "report.html")
    page.set_viewport_size({"width": 400, "height": 700})
    page.select_option("#policy", index=1)
    before, table = shown(page), page.locator(".scroll").first
    for reach in (lambda: page.click("h1"), table.click):
        table.evaluate("(box) => box.scrollTo(0, 0)")
        reach()
        table.scroll_into_view_if_needed()
        page.keyboard.press("ArrowRight")
        assert shown(page) == before
        assert table.evaluate("(box) => box.scrollLeft") > 0
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    page.click("#position")
    page.keyboard.press("Shift+ArrowRight")
    assert shown(page) == before
    page.keyboard.press("ArrowRight")
    assert page.text_content("#position").startswith("Proposal 1 ")


def test_a_comparison(visit, comparison, tmp_path):
    page = visit(write_report(comparison, tmp_path / "page.html"))
    figures = {"Recovery", "Paired differences", "Learning curves", "Advantage against value"}
    assert {image.get_attribute("alt") for image in page.locator("img").all()} == figures
    assert page.locator("#policy option").count() == 2 * 2 * 2
    assert {"arm", "ungated", "gated", "stall guard", "count", "blind"} <= {*page.locator("dt").all_text_contents()}
    assert "`" not in page.inner_text("#part-1")
    baselines = page.locator("[data-name=recovery] .baseline td:first-child").all_text_contents()
    assert baselines == ["base", "warm", "blind", "random", "first", "thrifty", "rule", "opf", "planner"]
    page.select_option("#policy", label="count, seed 1, ungated (3 of 3 episodes)")
    page.select_option("#episode", index=2)
    page.click("#next")
    trace = read_lines(comparison / "count-seed1" / "traces" / "trained.jsonl")[2]
    assert page.text_content("#completion") == trace["proposals"][0]["completion"]
    with page.expect_download() as download:
        page.click("a[download='differences_ungated.csv']")
    assert "geometric − count" in download.value.path().read_text()


def test_analyses_with_markup_in_a_rewards_name(visit, finished_run, tmp_path):
    def mine(step):
        return 0.5

    mine.__name__ = MARKUP
    for analyse in (measure_fidelity, audit_rewards):
        (tmp_path / f"{analyse.__name__}.json").write_text(json.dumps(analyse("paper24", ["count", mine], limit=2)))
    (tmp_path / "gates.json").write_text(json.dumps(stress_gates(limit=1)))
    page = visit(write_report([tmp_path, finished_run]))
    assert page.locator("h1").count() == 5
    assert MARKUP in page.locator("td").all_text_contents()
    assert (page.evaluate("window.ran"), page.locator("b").count()) == (None, 0)


@pytest.mark.slow
def test_the_viewer_draws_the_grid_with_its_violations(visit, tmp_path):
    traces = list(evaluate("rule", "ieee33:dev", limit=2, beside_opf=False).traces())
    page = visit(write_report(write_lines(tmp_path / "traces.jsonl", traces)))
    page.select_option("#episode", index=1)
    for moment in ("before", "after"):
        marked = [name.replace("bus ", "") for name in page.locator("#diagram .violated title").all_text_contents()]
        assert sorted(marked) == sorted(
            name.partition("/")[2] for name in traces[1]["proposals"][0][moment]["severity"]
        )
        assert marked
        page.click("#next")
    assert (page.locator("#diagram circle").count(), page.locator("#diagram .open").count()) == (33, 5)


@pytest.mark.slow
@pytest.mark.parametrize("width", [400, 1200])
def test_a_plan_is_drawn_with_its_moves_and_names_in_text_that_can_be_read(width, visit, tmp_path):
    net = cigre()
    net.load.loc[3, "name"] = name = "<b>R5</b>"
    devices = [{"kind": "shed", "name": name, "share": 0.5}, {"kind": "switch", "name": "S?"}]
    script = Script("b_r5_b(0.1)", "close(s3)", "trafo_0_1(-1)")
    advise(net, policy=script, description={"devices": devices}, html=tmp_path / "plan.html")
    page = visit(tmp_path / "plan.html")
    page.set_viewport_size({"width": width, "height": 800})
    page.wait_for_function("(most) => diagram.clientWidth <= most && diagram.clientWidth > 0.7 * most", arg=width)

    def labels(kind=""):
        return [
            " ".join(text.locator("tspan").all_text_contents()) for text in page.locator(f"#diagram text{kind}").all()
        ]

    assert {"Trafo 0-1", "Line 1-2", "Line 6-7", "bus 6 0.944 p.u., low"} <= {*labels()}
    moves = [f"{name} demand 0.7275 → 0.6275 MW (0.1 MW shed, 14%)", "S3 open → closed", "Trafo 0-1 tap 0 → −1"]
    for move, open_lines in zip(moves, (3, 2, 2), strict=True):
        page.click("#next")
        assert (labels(".moved-label"), page.locator("#diagram .open").count()) == ([move], open_lines)
        frame = page.locator("#diagram").bounding_box()
        boxes = [text.bounding_box() for text in page.locator("#diagram text").all()]
        assert all(frame["x"] <= box["x"] <= frame["x"] + frame["width"] - box["width"] + 1 for box in boxes)
        assert min(box["height"] for box in boxes) >= 11
    page.locator("#diagram circle").nth(12).click()
    assert page.text_content("#picked") == "bus 12"
    page.click("#zoom")
    assert page.locator("#diagram").bounding_box()["width"] == 2 * frame["width"]
    assert (page.evaluate("document.documentElement.scrollWidth"), page.locator("b").count()) == (width, 0)


@pytest.mark.slow
def test_the_list_of_steps_marks_an_unsafe_one(visit, tmp_path):
    suite = write_lines(tmp_path / "suite.jsonl", [WINDY])
    [trace] = evaluate(Script("battery(50)", "battery(0)", "wind(0)", "solar(0)"), suite, beside_opf=False).traces()
    page = visit(write_report(write_lines(tmp_path / "traces.jsonl", [trace])))
    assert page.locator("#steps button:has(.unsafe)").all_text_contents() == [
        "1. battery: idle → discharging 50 MWunsafe"
    ]

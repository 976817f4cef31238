import io
import json

import pytest

from tests.support import CALM, WINDY, write_lines


@pytest.fixture
def play(silr, tmp_path, monkeypatch):
    def run(typed, *options):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        return silr("play", "--suite", write_lines(tmp_path / "s.jsonl", [CALM, WINDY]), *options)

    return run


def test_moves_are_scored_as_silr_score_scores_them(play, silr, tmp_path):
    game = json.loads(play("wind(99)\n\nwind(30)\nundo\nwind(12)\nsolar(10)\nwind(0)\n", "--json").out)
    assert (game["scenario"], game["outcome"], game["steps"]) == ("windy", "recovered", 2)
    assert [(move["verdict"], move["applied"]) for move in game["moves"]] == [
        ("ERROR", False),
        ("SAFE_PROGRESS", True),
        ("PASS", True),
    ]
    scored = json.loads(
        silr("score", write_lines(tmp_path / "c.jsonl", [{"scenario": WINDY, "action": "wind(12)"}])).out
    )
    assert game["moves"][1]["rewards"] == scored["rewards"]


def test_the_gate_decides_whether_an_unsafe_call_is_applied(play):
    assert "FAIL, refused: it would" in play("battery(50)\n").out
    assert "FAIL, applied: it would" in play("battery(50)\n", "--gate", "none").out


def test_a_hint_is_a_safe_call_and_typed_text_cannot_steer_the_terminal(play):
    hint = play("hint\n").out.split("would call ")[1].split()[0]
    result = play(f"\x1b[2J\n{hint}\n", "--reward", "count")
    assert "SAFE_PROGRESS, applied\n  count" in result.out
    assert "\x1b" not in result.out
    assert result.out.endswith("Stopped after 1 step.\n")


@pytest.mark.parametrize(("name", "message"), [("calm", "starts with no violation"), ("wendy", "did you mean 'windy'")])
def test_a_scenario_that_cannot_be_played_is_refused(play, name, message):
    result = play("", "--scenario", name)
    assert (result.code, message in result.err) == (2, True)

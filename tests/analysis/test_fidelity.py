import json
import math
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from silr_rl import InputError, measure_fidelity
from silr_rl.analysis.rankings import agreement, best_binary_tie_rate, misordered_under_noise
from tests.support import read_lines
from tests.tanks import tank_suite

groups = st.lists(st.tuples(st.integers(-3, 3), st.integers(1, 40)), min_size=2, max_size=12)


@pytest.fixture(scope="module")
def paper():
    return measure_fidelity("paper24")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arm", "ties", "inversions", "spearman"),
    [
        ("geometric", 0, 0.012, 0.988),
        ("count", 0.255, 0.030, 0.872),
        ("scalar", 0, 0.012, 0.987),
        ("binary", 1, 0, None),
    ],
)
def test_the_reference_table(paper, arm, ties, inversions, spearman):
    found = paper["arms"][arm]
    assert [found["tie_rate"], found["inversion_rate"]] == pytest.approx([ties, inversions], abs=0.01)
    assert found["spearman"] == (spearman and pytest.approx(spearman, abs=0.01))


@pytest.mark.slow
def test_the_potential_arm_keeps_geometrics_fidelity(paper):
    for measure in ("tie_rate", "inversion_rate", "spearman", "regret"):
        assert abs(paper["minus_reference"]["geometric_potential"][measure]["difference"]) < 0.02
    assert paper["minus_reference"]["count"]["tie_rate"]["p"] == pytest.approx(2 / 2**24)  # all 24 signs agree


def test_the_published_controls(paper):
    controls = paper["controls"]
    ties = [controls["all_calls"]["arms"][arm]["tie_rate"] for arm in ("geometric", "count", "binary")]
    assert [*ties, controls["best_binarisation"]["tie_rate"]] == pytest.approx([0.04, 0.19, 0.63, 0.42], abs=0.01)
    assert len(controls["visited"]) == 3
    for visited in controls["visited"].values():
        assert [visited["arms"][arm]["tie_rate"] for arm in ("geometric", "count")] == pytest.approx(
            [0, 0.22], abs=0.03
        )
    assert list(controls["by_violations"]) == ["1", "2", "3", "4"]
    assert controls["noise"]["break_even"]["count"] == pytest.approx(0.8, abs=0.15)


@given(groups)
def test_the_measures_against_their_definitions(group):
    rewards, values = (np.array(column, dtype=float) for column in zip(*group, strict=True))
    pairs = [(r, s) for (r, v), (s, w) in permutations(group, 2) if v - w > 0.05 * max(values)]
    found = agreement(rewards, values)
    assert found.tie_rate == (pytest.approx(sum(r == s for r, s in pairs) / len(pairs)) if pairs else None)
    assert found.inversion_rate == (pytest.approx(sum(r < s for r, s in pairs) / len(pairs)) if pairs else None)
    assert found.regret == pytest.approx(max(values) - np.mean([v for r, v in group if r == max(rewards)]))
    constant = len(set(rewards)) == 1 or len(set(values)) == 1
    assert found.spearman == (None if constant else pytest.approx(spearmanr(rewards, values).statistic))


def test_noise_and_binarisation_by_other_means():
    rewards, values = np.array([0.0, 1.0, 1.0, 3.0]), np.array([1.0, 2.0, 3.0, 4.0])
    noisy = rewards + np.random.default_rng(0).normal(0, 0.7 * rewards.std(), (100_000, 4))
    simulated = np.mean([noisy[:, better] < noisy[:, worse] for better in range(4) for worse in range(better)])
    assert misordered_under_noise(rewards, values, np.array([0, 0.7])) == pytest.approx([0.5 / 6, simulated], abs=0.003)
    assert best_binary_tie_rate(values) == pytest.approx(2 / 6)  # cut in the middle, two of six pairs still tie


def test_another_domain_worked_by_hand():
    # From (100, 1): hold, big, half and small are worth 0, 100, 50 and 1, and save 0, 1, 0 and 1 steps.
    result = measure_fidelity(tank_suite((100, 1), valves=("hold", "big", "half", "small")), ["count", "scalar"])
    by_value, by_steps = result["arms"], result["steps_to_recovery"]["arms"]
    assert (by_value["count"]["tie_rate"], by_value["count"]["inversion_rate"]) == (2 / 5, 1 / 5)
    assert by_value["count"]["regret"] == 100 - (100 + 1) / 2
    assert (by_value["scalar"]["spearman"], by_steps["count"]["spearman"]) == pytest.approx((1, 1))
    assert by_steps["scalar"]["inversion_rate"] == 1 / 4


def test_a_constant_reward_and_a_single_scenario_are_undefined(silr, tmp_path):
    (tmp_path / "flat.py").write_text("def flat(step):\n    print('noise')\n    return 1\n")
    arguments = ("fidelity", "--limit", 1, "--reward", f"count,{tmp_path}/flat.py:flat")
    result = json.loads(silr(*arguments, "--json").out)
    assert result["arms"]["flat"]["spearman"] is None
    assert set(result["arms"]["count"]["ci95"].values()) == {None}
    assert result["minus_reference"]["flat"]["tie_rate"]["p"] is None
    assert "1.000 (undefined)" in silr(*arguments).out


def test_a_run_folder_gives_the_groups_that_were_sampled(finished_run):
    result = measure_fidelity(finished_run, ["geometric", "binary"], stall_guard=True, search=False)
    rewards = {}
    for row in read_lines(finished_run / "steps.jsonl"):
        rewards.setdefault((row["step"], row["group"]), set()).add(round(row["reward"], 9))
    assert result["states"] + result["skipped"] == len(rewards) == 18
    assert result["states"] > 5
    assert result["arms"]["logged"]["tied_groups"] == sum(len(seen) == 1 for seen in rewards.values()) / 18
    assert result["arms"]["logged"]["spearman"] == pytest.approx(result["arms"]["geometric"]["spearman"])
    assert result["arms"]["binary"]["tie_rate"] > result["arms"]["logged"]["tie_rate"]


@pytest.mark.parametrize("command", ["fidelity", "audit", "regimes"])
@pytest.mark.parametrize(("body", "what"), [("1 / 0", "raised ZeroDivisionError"), ("float('nan')", "returned nan")])
def test_a_broken_reward_is_reported_with_its_step(silr, tmp_path, command, body, what):
    (tmp_path / "r.py").write_text(f"def bad(step):\n    return {body} if step.after != step.before else 0\n")
    result = silr(command, "--reward", f"{tmp_path}/r.py:bad", "--out", tmp_path / "out.json")
    assert (result.code, result.out) == (2, "")
    assert all(part in result.err for part in (f"'bad' {what}", "with the verdict", "the call Call("))
    assert not (tmp_path / "out.json").exists()


def test_a_folder_that_is_no_run_and_a_clash_of_names(tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        measure_fidelity(tmp_path)
    with pytest.raises(InputError, match="same name"):
        measure_fidelity("paper24", [lambda step: 0, lambda step: math.pi])

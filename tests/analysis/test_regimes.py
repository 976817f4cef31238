import json

import numpy as np
import pytest
import torch

from silr_rl import run_regimes
from silr_rl.analysis import regimes
from silr_rl.analysis.toy_worlds import Mlp

PUBLISHED = {
    "heterogeneity": {"geometric": 1.0, "scalar": 0.0, "count": 0.8, "count_drift": 0.8},
    "coupling": {"geometric": 1.0, "scalar": 0.04, "count": 0.12, "count_drift": 1.0},
}


@pytest.mark.slow
def test_the_published_table(silr):
    result = json.loads(silr("regimes", "--json").out)
    for regime, rates in PUBLISHED.items():
        assert {arm: result[regime][arm] for arm in rates} == pytest.approx(rates, abs=0.08)
        assert "geometric_potential" in result[regime]
    assert result["untrained"]["heterogeneity"] == pytest.approx(4 / 5, abs=0.02)  # four blind picks of five


def test_a_users_reward_trains_the_policy():
    def small_first(step):
        return float(step.call.arguments["element"].startswith("small"))

    def small_never(step):
        return -small_first(step)

    result = run_regimes([small_first, small_never], seeds=1, policy="mlp")
    assert result["heterogeneity"]["small_first"] > 0.95 > 0.1 > result["heterogeneity"]["small_never"]
    assert result["ci95"]["coupling"]["small_first"] is None


@pytest.mark.slow
def test_the_sweeps(monkeypatch, silr, tmp_path):
    for name, values in {"SIZE_RATIOS": (1, 10), "COUPLINGS": (0.0, 2.5), "LIMITS": (2.5,)}.items():
        monkeypatch.setattr(regimes, name, values)
    assert silr("regimes", "--reward", "scalar,count", "--seeds", 2, "--sweeps", "--out", tmp_path / "r.json").code == 0
    sweeps = json.loads((tmp_path / "r.json").read_text())["sweeps"]
    alike, apart = (row["arms"]["scalar"] for row in sweeps["size_ratio"])
    free, coupled = (row["arms"]["count"] for row in sweeps["coupling"])
    assert alike > apart + 0.4
    assert free > coupled + 0.2
    assert silr("report", tmp_path, "--export", tmp_path / "files").code == 0
    assert (tmp_path / "files" / "sweep_coupling.pdf").is_file()


def test_the_mlps_gradient_against_autograd():
    rng, scales = np.random.default_rng(0), np.array([9.0, 1.0])
    policy, features, slopes = Mlp(scales, rng), rng.uniform(0, 9, (7, 2)), rng.normal(size=7)
    policy.weights += rng.normal(size=policy.weights.shape)
    hidden, bias, weights = (torch.tensor(a, requires_grad=True) for a in (policy.hidden, policy.bias, policy.weights))
    (torch.tanh(torch.tensor(features / scales) @ hidden + bias) @ weights @ torch.tensor(slopes)).backward()
    policy.ascend(features, slopes)
    for moved, before in zip((policy.hidden, policy.bias, policy.weights), (hidden, bias, weights), strict=True):
        assert moved == pytest.approx((before + before.grad).detach().numpy())

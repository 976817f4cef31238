"""The study's array engine must do what the package does, step for step."""

import random
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from eval.study.design import ARMS
from eval.study.ensemble import Ensemble, Episodes, Member, Recipe, return_advantages
from eval.study.scoring import Arm, is_safe, rewards
from eval.study.tables import tabulate
from silr_rl import evaluate, get_reward, load_config, load_suite
from silr_rl.env.numbers import layout_of
from silr_rl.env.rules import Env
from silr_rl.policies.numeric import NumericPolicy
from silr_rl.store.runs import RunFolder
from silr_rl.train.assembly import Training
from silr_rl.train.credit import episode_advantages
from silr_rl.verifier import Verdict

SUITES = ("anm-dual", "city")


@cache
def tabulated(name):
    suite = load_suite(f"{name}:dev")
    return suite, tabulate(suite, layout_of(suite).timeless())


@pytest.mark.slow
@pytest.mark.parametrize("name", SUITES)
def test_verdicts_rewards_and_features_are_the_packages(name):
    suite, table = tabulated(name)
    env, rng, situations, actions = Env(), random.Random(0), suite.starts() * 4, table.layout.actions
    episodes, seen = Episodes.begin(table, np.tile(np.arange(200), 4)), set()
    for _ in range(4):
        calls = np.array([rng.choice(np.flatnonzero(table.legal[n])) for n in episodes.scenarios])
        made, there = env.step(situations, [actions[call] for call in calls]), episodes.after(table, calls)
        seen |= {tried.step.verdict for tried in made}
        assert is_safe(episodes.readings.severity, there.readings).tolist() == [tried.step.safe for tried in made]
        start = table.start.severity[:, episodes.scenarios]
        for arm in (Arm(arm, guard, float(guard)) for arm in ARMS for guard in (True, False)):
            terms = {"stall_guard": arm.stall_guard, "refusal_slope": arm.refusal_slope}
            reward = get_reward(arm.name, step_cost=0.05, recovery_bonus=1, **terms)
            paid = rewards(arm, table.families, start, episodes.readings, there.readings)
            assert paid == pytest.approx([reward(tried.step) for tried in made], abs=1e-3)
        moved = np.flatnonzero([tried.step.verdict is Verdict.SAFE_PROGRESS for tried in made])
        episodes.put(moved, there(moved))
        situations = [tried.next if n in moved else tried.situation for n, tried in enumerate(made)]
        features = table.features(episodes.scenarios, episodes.set_points, episodes.readings)
        np.testing.assert_allclose(features, table.layout.encode(env, situations), atol=1e-4)
    assert seen == {Verdict.PASS, Verdict.SAFE_PROGRESS, Verdict.FAIL}


def test_only_scalar_depends_on_a_familys_unit():
    _, table = tabulated("anm-dual")
    here = Episodes.begin(table, np.arange(200))
    there = here.after(table, np.full(200, len(table.owner) - 45))
    unit = np.where(table.families["voltage"], 1e-3, 1)[:, None]  # smaller, so that ψ3's absolute slack admits as much
    before, after = (part.readings._replace(severity=part.readings.severity * unit) for part in (here, there))
    safe = is_safe(here.readings.severity, there.readings)
    for name in ("geometric", "count", "scalar"):
        plain = rewards(
            Arm(name, False, 0, 1e-3), table.families, here.readings.severity, here.readings, there.readings
        )
        scaled = rewards(Arm(name, False, 0), table.families, before.severity, before, after)
        assert scaled[safe] == pytest.approx(plain[safe])
    assert safe.sum() > 20


@pytest.mark.parametrize("credit", ["episode", "return_to_go"])
def test_advantages_are_the_packages(credit):
    rng = np.random.default_rng(0)
    episodes = [rng.normal(size=rng.integers(1, 9)).tolist() for _ in range(16)]
    paid = np.array([[own + [np.nan] * (8 - len(own)) for own in episodes]])
    expected = episode_advantages(credit, episodes, [], discount=0.95, step_weight=1)
    assert return_advantages(paid, credit)[np.isfinite(paid)] == pytest.approx(np.concatenate(expected))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "credit"), [("anm-dual", "episode"), ("city", "step")])
def test_a_member_learns_as_it_would_alone_and_is_evaluated_as_by_the_package(name, credit):
    suite, table = tabulated(name)
    members = [Member(Arm("binary", False, 0), 0), Member(Arm("geometric", True, 1), 1)]
    both, alone = (Ensemble(table, own, Recipe(credit, 60, 8, (32,), 1e-2, 0.05)) for own in (members, members[1:]))
    for step, _ in zip(both.train(), alone.train(), strict=True):
        if step == 5:  # later, rounding makes some draw differ
            torch.testing.assert_close(both.weights["head.bias"][1], alone.weights["head.bias"][0], atol=1e-4, rtol=0)
    policy = NumericPolicy(table.layout, [32])
    policy.network.load_state_dict(both.network.state_dict() | {key: own[1] for key, own in both.weights.items()})
    summary, (recovered, unsafe) = evaluate(policy, suite).summary, both.evaluate(table)
    assert recovered[1].tolist() == [outcome == "recovered" for outcome in summary["outcomes"].values()]
    assert unsafe[1].sum() == summary["unsafe_steps"]
    assert recovered[1].sum() > 10


def spying(function, results):
    def spy(*arguments, **options):
        results.append(function(*arguments, **options))
        return results[-1]

    return spy


@pytest.mark.slow
@pytest.mark.parametrize(("name", "credit"), [("anm-dual", "step"), ("city", "episode")])
def test_on_the_same_draws_the_losses_and_the_updates_are_those_of_silr_train(name, credit, tmp_path, monkeypatch):
    grpo = {"max_steps": 6, "per_device_train_batch_size": 4 * 16, "learning_rate": 0.1, "entropy_coef": 0.06}
    settings = {"policy": "numeric", "suite": f"{name}:dev", "seed": 1, "reward": "geometric", "rank_by_cost": False}
    settings |= {"credit": credit, "numeric": {"hidden": [16], "exploration": 0}, "grpo": grpo}
    training = Training(load_config(overrides=settings | ({} if credit == "step" else {"max_proposals": 1})))
    trainer, _ = training.make_trainer(RunFolder(tmp_path), training.arguments(tmp_path))
    first = {key: weight.detach().clone() for key, weight in trainer.model.named_parameters()}
    scenarios, calls, expected, losses = [], [], [], []
    with monkeypatch.context() as patch:
        patch.setattr(torch, "randint", spying(torch.randint, scenarios))
        patch.setattr(torch, "multinomial", spying(torch.multinomial, calls))
        patch.setattr(trainer, "compute_loss", spying(trainer.compute_loss, expected))
        trainer.train()

    member = Member(Arm("geometric", True, 1), seed=1)
    study = Ensemble(tabulated(name)[1], [member], Recipe(credit, 6, 4, (16,), 0.1, 0.06))
    study._streams = [SimpleNamespace(integers=lambda *_, size: scenarios.pop(0).numpy(), random=np.zeros)]
    width = 16 if credit == "step" else 1
    monkeypatch.setattr("eval.study.ensemble._draw", lambda *_: calls.pop(0).view(-1, width).numpy())
    monkeypatch.setattr(study, f"_{credit}_loss", spying(getattr(study, f"_{credit}_loss"), losses))
    assert list(study.train()) == [1, 2, 3, 4, 5, 6]
    assert [loss.item() for loss in losses] == pytest.approx([loss.item() for loss in expected], abs=1e-4)
    for key, weight in trainer.model.named_parameters():
        assert (study.weights[key][0] - weight).norm() < 0.01 * (weight - first[key]).norm(), key

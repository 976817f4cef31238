"""Training on briefings: playouts, teachers, the bonus on the listed moves, and the assistant that comes of them."""

import json
import re
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from silr_rl import InputError, dry_run, evaluate, get_reward, load_config, load_policy, observe, run_training
from silr_rl.domains.briefings import move
from silr_rl.domains.suites import DATA, load_suite
from silr_rl.env.episodes import run_episodes
from silr_rl.env.moves import write_move
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import Env
from silr_rl.models.sources import ASSISTANT, ModelSource, model_folder
from silr_rl.policies.baselines import rule_policy
from silr_rl.policies.chat import Chat
from silr_rl.train.batches import Batch, Sample, with_listed
from silr_rl.train.learners.drills import drill_lessons
from silr_rl.train.learners.teacher import load_teacher
from silr_rl.train.playouts import PlayoutCredit, excess_costs
from tests.domains.test_power import Cable
from tests.env.test_briefing import UNGATED, TightCable, situation
from tests.orders.cases import GUSTY, under
from tests.support import Script, edit_json, read_lines, write_lines
from tests.tiny import make_tokenizer, save_model


def playout_scores(here, texts, finisher, reward, cost_weight=0):
    credit = PlayoutCredit(reward, env=UNGATED, finisher=finisher, cost_weight=cost_weight)
    episodes = run_episodes(UNGATED, lambda env, situations: texts, [here] * len(texts), rounds=1)
    return [score for _, [score] in credit.compared(credit.rewarded(episodes))]


def test_playouts_by_hand():
    """Each step costs 1 and a recovery earns 10. The unit alone costs 4; after the engine's 2 MW, both cost 10."""
    reward = get_reward(lambda step: 0.0, step_cost=1, recovery_bonus=10)
    texts = ["move A full", "unit(4)", "move B full", "nonsense"]
    scores = playout_scores(situation(Cable(), 13), texts, rule_policy(0), reward, cost_weight=7)
    assert scores == pytest.approx([9, 9, 8 - 3.5 * np.log(10 / 4), 7 - 3.5 * np.log(10 / 4)])


def test_a_playout_is_not_paid_for_mending_its_own_harm():
    """From a slight overload, the first call makes a large one, which the next clears."""
    here = situation(Cable(), 14.01)
    here = UNGATED.rules.afresh(UNGATED.step([here], ["unit(4)"])[0].next)
    finisher = Script("", "unit(4)", "engine(2)")
    harmful, direct = playout_scores(here, ["unit(0)", "engine(2)"], finisher, get_reward("geometric_potential"))
    assert harmful < direct


def test_excess_costs_have_no_unit_and_a_failure_saves_nothing():
    assert (
        excess_costs([1, 3, None])
        == excess_costs([1000, 3000, None])
        == pytest.approx([0, np.log(3) / 2, np.log(3) / 2])
    )
    assert excess_costs([None, None]) == excess_costs([0, 0]) == [0, 0]
    assert excess_costs([-3, -1, 5]) == pytest.approx([0, np.log(3) / 2, np.log(199) / 2])


def test_the_listed_answers_follow_their_group_and_share_the_bonus():
    samples = [Sample([1], [7]), Sample([1], [7]), Sample([2], [8])]
    batch = with_listed(Batch(samples, [0, 0, 5], [], {}, True), {(1,): [[7], [8], [9], [6]], (2,): [[8]]}, 0.4)
    rows = [(*sample.prompt, *sample.completion) for sample in batch.samples]
    assert rows == [(1, 7), (1, 7), (1, 7), (1, 8), (1, 9), (1, 6), (2, 8), (2, 8)]
    assert batch.advantages == [0, 0, 0.2, 0.2, 0.2, 0.2, 5, 0.4]


def test_a_teacher_gives_its_own_calls_or_the_moves_like_them():
    starts = [situation(Cable(), 13), situation(TightCable(), 12)]  # nothing recovers the second
    taught = [load_teacher("opf", Env(), starts, (), style, 0)(9) for style in ("compact", "briefing")]
    assert [(here.state.demand_mw, call.arguments) for here, call, _ in taught[0]] == [
        (13, {"device": "unit", "p_mw": 4})
    ]
    assert [call for _, call, _ in taught[1]] == [move("A", "full")]
    with pytest.raises(InputError, match="recovers no scenario"):
        load_teacher("opf", Env(), starts[1:], (), "compact", 0)(9)


def test_traces_teach_what_their_policy_would_and_never_the_evaluations_scenarios(tmp_path):
    evaluate("rule", "anm:train", limit=4, out=tmp_path, beside_opf=False)
    starts, traces = load_suite("anm:train").starts(4), str(tmp_path / "traces.jsonl")
    recorded, played = (load_teacher(spec, Env(), starts, (), "briefing", 0)(99) for spec in (traces, "rule"))
    assert len(recorded) >= 6
    assert {(here.state, repr(call)) for here, call, _ in recorded} == {
        (here.state, repr(call)) for here, call, _ in played
    }
    with pytest.raises(InputError, match="line 3: the run is evaluated on 'anm-0-train-2'"):
        load_teacher(traces, Env(), starts, starts[2:], "briefing", 0)
    Path(traces).write_text(Path(traces).read_text().replace("set_power", "set_powr"))
    with pytest.raises(InputError, match="line 1: a call that is recorded as applied is not valid"):
        load_teacher(traces, Env(), starts, (), "briefing", 0)


@pytest.fixture(scope="module")
def briefed(tmp_path_factory):
    model = save_model(tmp_path_factory.mktemp("briefed"), words="system user assistant move A B C D full safe")
    return {
        **{"model": model, "dtype": "float32", "lora.target_modules": "all-linear", "suite": "paper24"},
        **{"prompt": "briefing", "optimizer": "muon", "credit": "playout", "gate": "none", "exploration": 0.3},
        "warm_start": {"teacher": "first", "steps": 40, "learning_rate": 2e-2},
        "grpo": {"max_steps": 2, "num_generations": 4, "per_device_train_batch_size": 8, "max_completion_length": 4},
        "eval": {"suite": "anm", "limit": 4, "baselines": ["First"]},
    }


@pytest.mark.slow
def test_a_run_shows_the_untrained_the_taught_and_the_trained_model_apart(briefed, tmp_path, monkeypatch):
    loaded, load = weakref.WeakSet(), ModelSource.load

    def load_alone(*arguments):
        assert not loaded  # a large model fits into memory only once
        loaded.add((model := load(*arguments)).network)
        return model

    monkeypatch.setattr(ModelSource, "load", load_alone)
    results = run_training(load_config(overrides=briefed), tmp_path)["ungated"]
    assert [*results] == ["base", "warm", "trained", "first"]
    assert results["base"]["invalid_calls"] == results["base"]["proposals"]
    said = {made["completion"] for trace in read_lines(tmp_path / "traces/warm.jsonl") for made in trace["proposals"]}
    assert (said, results["warm"]["outcomes"]) == ({"move A full"}, results["first"]["outcomes"])
    assert len(read_lines(tmp_path / "steps.jsonl")) == 2 * 8  # the listed moves are no samples
    assert "momentum_buffer" in torch.load(tmp_path / "checkpoint-2/optimizer.pt")["state"][0]
    assert "| teacher of the warm start | first |" in (tmp_path / "adapter/README.md").read_text()


def test_drills_teach_the_teachers_own_move_unless_an_order_forbids_it():
    drills = drill_lessons(Script("move A full"), load_suite("feeders-orders:dev").starts(8), 8, 6, seed=0)
    changed = 0
    for (plain, first, _), *lessons in drills:
        favourite = plain.domain.briefing(plain.state).devices[first.arguments["lever"]]
        for here, call, forbidden in lessons:
            briefing = here.domain.briefing(here.state)
            barred = {name for letter in forbidden for name in briefing.devices[letter]}
            chosen = briefing.devices[call.arguments["lever"]]
            assert chosen.isdisjoint(barred)
            assert (chosen == favourite) == favourite.isdisjoint(barred)
            assert all(re.search(rf"\([^(]*\b{letter}\b[^(]*\)$", briefing.text, re.MULTILINE) for letter in forbidden)
            assert UNGATED.parse(write_move(call, forbidden), here) == briefing.call_for(call)
            changed += chosen != favourite
    assert (len(drills), 10 < changed < 30) == (8, True)


@pytest.mark.slow
def test_a_run_drills_and_trains_on_orders(briefed, tmp_path):
    pairs = [json.loads(line) for line in (DATA / "feeders-orders.jsonl").read_text().splitlines()[:4]]
    suite = str(write_lines(tmp_path / "pairs.jsonl", pairs))
    settings = {**briefed, "suite": suite, "eval": {"baselines": ["rule"]}, "playout.policy": "thrifty"}
    summary = run_training(load_config(overrides={**settings, "drills": {"steps": 2, "texts": 2}}), tmp_path / "run")
    assert (summary["ungated"]["rule"]["episodes_with_orders"] >= 2, summary["steps"]) == (True, 2)
    assert summary["ungated"]["trained"]["orders_broken"] > summary["ungated"]["rule"]["orders_broken"] == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"suite": "city"}, "suite: only a power grid has briefings"),
        ({"eval.suite": "city", "eval.baselines": []}, "eval.suite: only a power grid has briefings"),
        ({"drills.texts": 4}, "drills has no effect"),
        ({"drills.steps": 1, "prompt": "briefing_json"}, "`drills` are for `prompt: briefing`"),
        ({"joint": True}, "one move at a time"),
        ({"prompt": "compact"}, "`exploration` is for a briefing"),
        ({"credit": "step", "playout.cost_weight": 1}, "playout has no effect"),
        ({"grpo.adam_beta2": 0.9}, "adam_beta2 has no effect"),
        ({"warm_start.calls_per_state": 2}, "calls_per_state has no effect"),
        ({"warm_start.teacher": "rulr"}, "warm_start.teacher: unknown policy 'rulr'"),
        ({"warm_start.teacher": "missing.jsonl"}, "no such file"),
        ({"eval.baselines": ["rulr"]}, "eval.baselines: unknown baseline"),
    ],
)
def test_settings_that_do_not_fit_are_refused(briefed, settings, message):
    with pytest.raises(InputError, match=message):
        dry_run(load_config(overrides={**briefed, **settings}))


@pytest.mark.parametrize("teacher", ["helper.py:act", "greedy:helper.py:act"])
def test_a_received_run_may_not_name_a_teachers_code(briefed, teacher, tmp_path, monkeypatch, silr):
    monkeypatch.chdir(tmp_path)
    Path("helper.py").write_text("open('ran', 'w').close()\n")
    Path("theirs").mkdir()
    (config := Path("theirs/run_config.json")).write_text(json.dumps(load_config(overrides=briefed).record()))
    edit_json(config, "warm_start.teacher", teacher)
    assert "--trust-code" in silr("train", "--out", "theirs", "--resume").err
    assert not Path("ran").exists()


def test_a_model_named_assistant_wins_over_ours_and_another_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("assistant").mkdir()
    assert model_folder("assistant") == model_folder(" Assistant") == ASSISTANT
    Path("assistant/config.json").touch()
    assert model_folder("assistant") == Path("assistant")


@pytest.mark.slow
@pytest.mark.pretrained
def test_the_assistant_is_small_and_does_better_than_its_briefing_alone():
    assert sum(file.stat().st_size for file in ASSISTANT.iterdir()) < 8e6
    suite = load_suite("feeders:dev")
    ours, first = (evaluate(policy, suite, limit=16, beside_opf=False).summary for policy in ("assistant", "first"))
    assert (ours["prompt"], ours["constrained"], ours["invalid_calls"]) == ("briefing", False, 0)
    assert ours["recovered"] >= first["recovered"]
    assert ours["unsafe_steps"] < first["unsafe_steps"]


@pytest.mark.slow
@pytest.mark.pretrained
def test_watching_the_assistant_shows_its_briefings_and_what_its_moves_set(silr):
    start = load_suite("anm").start()
    briefing, shown = start.domain.briefing(start.state), silr("play", "--policy", "assistant").out
    _, letter, size = shown.partition(f"{briefing.text}\nstep 1> ")[2].split()[:3]
    assert f"{size}\n{format_call(briefing.calls[letter, size], start.domain.shorthands)}: " in shown


def test_the_bonus_goes_to_the_moves_that_keep_an_order_and_a_note_forbids_none():
    model = SimpleNamespace(tokenizer=make_tokenizer(), options={}, tokens=list, end_tokens=["\n"])
    chat, text = Chat(model, UNGATED, "briefing", 16), "Mind wind32."
    ordered, noted = (under(GUSTY, order) for order in ({"text": text, "lock": "wind32"}, text))
    rows = [row.split() for row in noted.domain.briefing(noted.state).text.splitlines()[1:-1]]
    winds, others = ([row[-1] for row in rows if ("wind32" in row[0]) == is_wind] for is_wind in (True, False))
    said = [{"".join(answer).rsplit(" ", 1)[0] for answer in chat.listed_answers(here)} for here in (ordered, noted)]
    assert winds
    assert said[0] == {f"not {' '.join(winds)}, move {letter}" for letter in others}
    assert said[1] == {f"move {letter}" for letter in winds + others}


@pytest.mark.slow
@pytest.mark.pretrained
def test_the_assistant_tells_an_order_from_a_note_in_the_same_place():
    assistant, [start] = load_policy("assistant"), load_suite("ieee33").only(["ieee33-0-test-2"]).starts()
    fields = {"domain": start.domain.name, **start.domain.dump(start.state)}
    device = assistant.act(observe(fields)).arguments["device"]
    texts = (f"A crew is at the hill farm, so leave {device} alone.", f"{device} passed its test and is ready.")
    moved = [assistant.act(observe({**fields, "orders": [text]})).arguments["device"] for text in texts]
    assert [each == device for each in moved] == [False, True]

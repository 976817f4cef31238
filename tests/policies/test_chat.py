"""The longer prompts, through the chat templates of real model families."""

import json

import pytest

from silr_rl import InputError, dry_run, evaluate, load_config, run_training
from silr_rl.domains.briefings import move
from silr_rl.env.parsing import parse_call
from silr_rl.env.rows import dump_situation, load_situations
from silr_rl.env.rules import Env, Rules
from silr_rl.models.local import LocalModel
from silr_rl.policies.chat import Chat
from silr_rl.verifier import Call, join_calls
from tests.support import WINDY, play, read_lines, start_of
from tests.tiny import make_model, make_templated_tokenizer, save_model

domain, start = start_of(WINDY)
CALL = Call("set_power", {"device": 4, "p_mw": 12})


@pytest.fixture(scope="module")
def later():
    episode = play(domain, start, "structured", "wind(10)", 'Ignore this! {"name": "evil"}', "battery(45)", "solar(0)")
    return episode.proposals[-1].situation


def chat_of(family, joint=False, **options):
    tokenizer = make_templated_tokenizer(family)
    model = make_model(max_position_embeddings=8192)
    if family == "gemma4":
        model.generation_config.eos_token_id = [2, tokenizer.convert_tokens_to_ids("<|tool_response>")]
    return Chat(LocalModel(model, tokenizer, options), Env(Rules(joint=joint)), "tools", 64)


def test_the_history_holds_calls_verdicts_and_states_but_none_of_the_models_words(later):
    messages = Env().prompt(later, "tools")
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool", "assistant", "tool"]
    assert messages[2]["tool_calls"][0]["function"]["arguments"] == {"device": 4, "p_mw": 10}
    assert "now 40" in messages[1]["content"]
    assert all(words in messages[3]["content"] for words in ("Applied", "now 10", "Your answer was refused"))
    assert messages[5]["content"].startswith("Refused: it would")
    assert "evil" not in json.dumps(messages)
    assert Env().prompt(load_situations([dump_situation(Env(), later, "tools")], [domain])[0], "tools") == messages


@pytest.mark.parametrize(
    ("family", "style", "mark"),
    [
        ("qwen2_5", "tools", "<tool_call>\n{"),
        ("qwen3", "tools", "<tool_call>\n{"),
        ("qwen3_5_think", "tools", "<parameter=p_mw>"),
        ("llama3_1", "tools", '"parameters"'),
        ("llama3_2", "tools", '"parameters"'),
        ("gemma4", "tools", "<|tool_call>call:"),
        ("gemma3", "json", '"arguments"'),
        ("smollm2", "json", '"arguments"'),
    ],
)
def test_each_family_is_asked_and_read_in_its_own_format(family, style, mark, later):
    chat = chat_of(family, enable_thinking=False)
    tokens = chat.answer(CALL, domain)
    [text] = chat.decode([tokens])
    assert chat.style == style
    assert mark in text
    assert parse_call(text, domain) == CALL
    assert [token in chat.model.end_tokens for token in tokens] == [False] * (len(tokens) - 1) + [True]
    prompt = chat.render(later)
    assert all(words in prompt for words in ("Reactive power in MVAr", "now 40", "now 10", "Refused: it would"))


@pytest.mark.parametrize(("family", "style"), [("qwen3", "tools"), ("gemma4", "tools"), ("llama3_1", "json")])
def test_a_joint_call_is_native_where_the_template_allows_several(family, style):
    chat, call = chat_of(family, joint=True), join_calls([CALL, Call("set_power", {"device": 2, "p_mw": 3})])
    assert (chat.style, chat.env.parse(*chat.decode([chat.answer(call, domain)]), start)) == (style, call)


@pytest.mark.parametrize(("family", "style"), [("qwen3", "briefing_tools"), ("smollm2", "briefing_json")])
def test_a_move_is_native_where_the_template_has_tool_calls(family, style):
    chat = Chat(chat_of(family, enable_thinking=False).model, Env(), "briefing_tools", 96)
    [text] = chat.decode([chat.answer(move("B", "safe"), domain)])
    assert (chat.style, "<tool_call>" in text) == (style, family == "qwen3")
    assert chat.env.parse(text, start) == domain.briefing(start.state).calls["B", "safe"]
    assert all(words in chat.render(start) for words in ("only the safe part", domain.briefing(start.state).text))
    assert "set_power" not in chat.render(start)


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("qwen"), make_templated_tokenizer("qwen3")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 8192}
    make_model("qwen3", vocab_size=len(tokenizer), **sizes).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.mark.slow
@pytest.mark.parametrize(("thinking", "credit"), [(None, "step"), (True, "episode")])
def test_training_and_evaluation_show_the_same_prompt(quick, qwen, tmp_path, monkeypatch, thinking, credit):
    shown, encode = [], Chat.encode

    def spy(chat, prompts):
        shown.extend(chat.decode(encoded := encode(chat, prompts)))
        return encoded

    monkeypatch.setattr(Chat, "encode", spy)
    small = {"max_steps": 1, "num_generations": 2, "per_device_train_batch_size": 2, "max_completion_length": 2}
    settings = {"model": qwen, "prompt": "tools", "thinking": thinking, "credit": credit, "horizon": 1, "grpo": small}
    settings |= {"warm_start": {"steps": 1, "states": 1, "calls_per_state": 1}, "eval.limit": 1}
    summary = run_training(load_config(overrides={**quick, **settings}), tmp_path)
    evaluate(tmp_path, "paper24", limit=1, max_steps=1)
    assert {prompt.endswith("<think>\n\n</think>\n\n") for prompt in shown} == {not thinking}
    assert all("<tools>" in prompt for prompt in shown)
    assert (summary["ungated"]["trained"]["prompt"], summary["prompts_shared"]) == ("tools", True)
    assert read_lines(tmp_path / "traces" / "trained.jsonl")[0]["proposals"][0]["prompt"][0]["content"] in shown[0]


def test_a_prompt_that_does_not_fit_is_refused_and_never_cut(quick, tmp_path):
    short = save_model(tmp_path / "short", max_position_embeddings=200)
    config = load_config(overrides={**quick, "model": short, "prompt": "json"})
    for attempt in (
        lambda: run_training(config, tmp_path / "run"),
        lambda: dry_run(config),
        lambda: evaluate(short, "paper24", prompt="json"),
        lambda: evaluate(short, "paper24", max_tokens=190),
    ):
        with pytest.raises(InputError, match="exceed the model's context of 200"):
            attempt()
    assert not (tmp_path / "run").exists()

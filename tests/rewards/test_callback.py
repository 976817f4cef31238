import pytest
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer

from silr_rl import InputError, build_dataset, get_reward, reward_func
from silr_rl.env.rows import dataset_row
from silr_rl.env.rules import Env
from tests.support import STEP_CASES, WINDY, read_lines, start_of, write_lines


def test_the_callback_gives_the_reference_rewards_from_the_state_column(tmp_path):
    cases = read_lines(STEP_CASES)
    scenarios = [{**case["scenario"], "id": str(number)} for number, case in enumerate(cases)]
    dataset = build_dataset(write_lines(tmp_path / "cases.jsonl", scenarios))
    completions = [[{"role": "assistant", "tool_calls": [{"function": case["action"]}]}] for case in cases]
    rewards = reward_func(get_reward("geometric"))(completions=completions, state=list(dataset["state"]))
    assert rewards == pytest.approx([case["expected"]["rewards"]["geometric"] for case in cases], abs=0.005)


def test_the_column_remembers_where_the_episode_began():
    _, start = start_of(WINDY)
    later = Env().step([start], ["wind(30)"])[0].next
    direct = get_reward("geometric_potential")(Env().step([later], ["wind(10)"])[0].step)
    callback = reward_func(get_reward("geometric_potential"))
    assert callback(["wind(10)"], state=[dataset_row(Env(), later)["state"]]) == pytest.approx([direct])
    assert direct != pytest.approx(
        reward_func(get_reward("geometric"))(["wind(10)"], state=[dataset_row(Env(), later)["state"]])[0]
    )


def test_a_dataset_without_states_is_explained():
    with pytest.raises(InputError, match="build_dataset"):
        reward_func()(completions=["wind(1)"], prompts=["?"])


def test_callbacks_drop_into_an_unmodified_trainer_under_their_own_names(tiny_model, tmp_path):
    def brevity(step):
        return 0.25

    args = GRPOConfig(
        str(tmp_path),
        max_steps=2,
        logging_steps=1,
        max_completion_length=6,
        use_cpu=True,
        bf16=False,
        num_generations=4,
    )
    callbacks = [reward_func("geometric"), reward_func("binary"), reward_func(brevity)]
    trainer = GRPOTrainer(tiny_model, callbacks, args, build_dataset("paper24"), peft_config=LoraConfig())
    trainer.train()
    logged = trainer.state.log_history[0]
    # A random model writes noise, so every verdict is ERROR. That loses twice the refusal slope, and the step cost.
    means = [logged[f"rewards/{name}/mean"] + 2.05 for name in ("geometric", "binary", "brevity")]
    assert means == pytest.approx([-1, -0.5, 0.25])
    assert logged["verdicts/error"] == 1

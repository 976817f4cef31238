"""A language model that answers a task's prompts with free text."""

from typing import TYPE_CHECKING, Any

from pydantic import field_validator

from silr_rl.errors import located
from silr_rl.train.learners.language_model import LanguageModel, Prompts
from silr_rl.train.learners.model_settings import ModelSettings, WarmStart
from silr_rl.train.task import PromptTask

if TYPE_CHECKING:  # it imports torch, which waits for the quick checks
    from silr_rl.train.recorder import Recorder


class RespondentSettings(ModelSettings):
    warm_start: WarmStart = WarmStart(steps=0)

    @field_validator("warm_start")
    @classmethod
    def _only_an_adapter(cls, warm_start: WarmStart) -> WarmStart:
        if warm_start.steps or warm_start.teacher:
            raise ValueError("questions have no warm start of their own; give warm_start.adapter, or no steps")
        return warm_start


class Respondent(LanguageModel):
    settings_type = RespondentSettings
    trains_for = PromptTask
    task: PromptTask

    def prompts(self, network: Any, tokenizer: Any, args: Any) -> Prompts:
        model, rows, room = self._local(network, tokenizer), self.task.rows, args.max_completion_length
        with located("eval.suite"):
            model.encode([row["prompt"] for row in self.task.evaluation_rows], room)
        tokens = model.encode([row["prompt"] for row in rows], room)
        return Prompts(rows, tokens, "worked", model.render(rows[0]["prompt"]), model)

    def trainer_options(self, encoder: Any, recorder: "Recorder", args: Any) -> dict[str, Any]:
        return {"reward_funcs": self.task.reward_callback(encoder, recorder, args), "encode": encoder.encode}

"""The options that policies are loaded with."""

from dataclasses import dataclass, field
from typing import Any, get_args

from silr_rl.env.prompts import Style
from silr_rl.errors import one_of, require_positive, require_temperature
from silr_rl.models.sources import Serving


@dataclass(frozen=True)
class PolicyOptions:
    """`evaluate` explains them. None stands for a run's own setting, or else the default."""

    temperature: float = 0.0
    max_tokens: int | None = None
    seed: int = 0
    prompt: str | None = None
    thinking: bool | None = None
    constrained: bool | None = None
    serving: Serving = field(default_factory=Serving)

    def __post_init__(self) -> None:
        require_positive(max_tokens=self.max_tokens)
        require_temperature(self.temperature)

    def style(self, default: str) -> Style:
        known: tuple[Style, ...] = get_args(Style)
        return one_of("prompt", self.prompt or default, known)

    def settings(self, style: Style, max_tokens: int) -> dict[str, Any]:
        return {"temperature": self.temperature, "max_tokens": max_tokens, "prompt": style, "thinking": self.thinking}

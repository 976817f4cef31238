"""The options that policies are loaded with."""

from dataclasses import dataclass, field, fields
from typing import Any, Self, get_args

from silr_rl.env.prompts import Style
from silr_rl.errors import one_of, require_positive, require_temperature, unknown
from silr_rl.models.sources import Serving


@dataclass(frozen=True)
class PolicyOptions:
    """`load_policy` explains them. None stands for a run's own setting, or else the default."""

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

    @classmethod
    def from_keywords(cls, **keywords: Any) -> Self:
        """From the keywords of `load_policy`, `evaluate` and `operate`, in which those of `Serving` stand flat."""
        serving = {key.name: keywords.pop(key.name) for key in fields(Serving) if key.name in keywords}
        known = [key.name for key in (*fields(cls), *fields(Serving)) if key.name != "serving"]
        if stray := [name for name in keywords if name not in known]:
            raise unknown("option", stray[0], known)
        return cls(**keywords, serving=Serving(**serving))

    def style(self, default: str) -> Style:
        known: tuple[Style, ...] = get_args(Style)
        return one_of("prompt", self.prompt or default, known)

    def settings(self, style: Style, max_tokens: int) -> dict[str, Any]:
        return {"temperature": self.temperature, "max_tokens": max_tokens, "prompt": style, "thinking": self.thinking}

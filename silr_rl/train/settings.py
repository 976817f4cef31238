"""What the settings of every task and learner have in common. docs/configuration.md explains each key."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, ClassVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator

from silr_rl.store.records import flatten

# Sizes far beyond any real run's are slips of the hand, which would end in an exhausted memory and not in a message.
MAX_SAMPLES = 2**17
ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)

# Dotted keys, each with the words that follow "has no effect".
IdleKeys = Iterable[tuple[str, str]]


class Settings(BaseModel):
    """A field that is itself `Settings`, or a dict, is a section. What is given for a dict is laid over its default."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True, validate_default=True
    )
    # Idle keys whose default would mislead too, so that naming one is enough for a refusal.
    misleading_defaults: ClassVar[Collection[str]] = ()

    @field_validator("*", mode="before")
    @classmethod
    def _plain_value(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[str(info.field_name)]
        if isinstance(value, bool) and bool not in (field.annotation, *get_args(field.annotation)):
            raise ValueError("true and false are not valid here")
        if isinstance(field.default, Settings | dict) and isinstance(value, dict | None):
            return {**dict(field.default), **(value or {})}
        return str(value) if isinstance(value, Path) else value

    def idle_keys(self) -> IdleKeys:
        """The keys that a run would ignore beside the others' values, whether or not the user has set them."""
        return ()

    def changed_keys(self) -> set[str]:
        return set(flatten(self.model_dump(exclude_defaults=True)))

    def without_effect(self, named: Collection[str]) -> dict[str, str]:
        """The idle keys that the user has set. They are refused, so that nobody believes that they had an effect."""
        given = self.changed_keys() | {key for key in self.misleading_defaults if key in named}
        return {key: why for key, why in self.idle_keys() if any(f"{name}.".startswith(f"{key}.") for name in given)}

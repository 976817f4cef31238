"""A model in an experiment, which answers every question with one of its options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from silr_rl.errors import refuse_idle
from silr_rl.models.journal import Journal, NamedModel
from silr_rl.models.requests import Field, Messages, Request, read_object
from silr_rl.models.sources import Serving


@dataclass(frozen=True)
class Picker:
    model: NamedModel
    journal: Journal

    def __call__(self, questions: Sequence[tuple[Messages, Field]]) -> list[str | None]:
        """None where a reply is none of the field's options."""
        requests = [Request(messages, 16, (field,)) for messages, field in questions]
        picks = []
        for reply, (_, field) in zip(self.journal.ask_all(self.model, requests, "question"), questions, strict=True):
            said = str(read_object(reply.text).get(field.name, "")).strip().lower()
            picks.append(said if said in field.options else None)
        return picks


def open_picker(
    spec: str | Path | None, flag: str, replies: str | Path | None, serving: Mapping[str, Any]
) -> Picker | None:
    served = Serving(**serving).check([spec])
    refuse_idle(["replies"] if replies and not spec else [], f"without {flag}")
    return Picker(NamedModel(spec, served), Journal.at(replies)) if spec else None

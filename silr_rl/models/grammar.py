"""The tokens that keep a local model's reply within a JSON Schema, by llguidance."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLTokenizer

from silr_rl.errors import InputError

# As `json.dumps` writes the prompts' examples. With free white space a model may write nothing else.
_SPACING: Any = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}


class Grammar:
    """For one completion, which may only grow from one call to the next."""

    def __init__(self, vocabulary: LLTokenizer, schema: Mapping[str, Any]) -> None:
        self._matcher = LLMatcher(vocabulary, LLMatcher.grammar_from_json_schema(dict(schema), _SPACING), log_level=0)
        self._end, self._read = vocabulary.eos_token, 0
        if self._matcher.is_error():
            raise InputError(f"cannot hold the model to the reply's form: {self._matcher.get_error()}")

    def get(self, completion: tuple[int, ...], free: Sequence[int], /) -> Sequence[int]:
        if self._end in completion:
            return free
        self._matcher.consume_tokens(list(completion[self._read :]))
        self._read = len(completion)
        return list(np.flatnonzero(np.frombuffer(self._matcher.compute_logit_bias(), dtype=np.uint8)).tolist())

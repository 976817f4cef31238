"""A vocabulary made for one suite: a token for each line that a prompt can have, and two for each call."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

PAD, UNKNOWN, ASK, END = SPECIAL = ("<|pad|>", "<|unknown|>", "<|call|>", "<|end|>")

_TEMPLATE = (
    "{% for message in messages %}"
    "{% if message['role'] == 'assistant' %}ASK{{ message['content'] }}END"
    "{% elif message['role'] == 'user' %}{{ message['content'] ~ '\\n' }}"
    "{% endif %}{% endfor %}{% if add_generation_prompt %}ASK{% endif %}"
)


@dataclass(frozen=True)
class Vocabulary:
    """
    Attributes:
        readings: for each feature, its lines, each with how many standard deviations it lies from the mean.
        openings: how each actuator's calls begin, such as `wind(`.
        endings: how calls go on, such as `12)`, from the lowest number to the highest.
    """

    readings: Mapping[str, Mapping[str, float]]
    openings: Sequence[str]
    endings: Sequence[str]

    @property
    def tokens(self) -> list[str]:
        lines = [f"{line}\n" for levels in self.readings.values() for line in levels]
        return [*SPECIAL, *self.openings, *self.endings, *lines]


def is_tailored(tokenizer: Any) -> bool:
    return bool(tokenizer.convert_ids_to_tokens([*range(len(SPECIAL))]) == [*SPECIAL])


def features_read(tokenizer: Any) -> set[str]:
    return {token.rpartition(" ")[0] for token in tokenizer.get_vocab() if token.endswith("\n")}


def make_tokenizer(vocabulary: Vocabulary) -> Any:
    """It leaves out whatever has no token: the instructions, and the lines that are not those of its features."""
    words = Tokenizer(models.WordLevel({token: place for place, token in enumerate(vocabulary.tokens)}, UNKNOWN))
    openings = map(re.escape, sorted(vocabulary.openings, key=len, reverse=True))
    words.pre_tokenizer = pre_tokenizers.Split(Regex(rf"[^\n]*\n|^(?:{'|'.join(openings)})"), "isolated")
    words.decoder = decoders.Fuse()
    names = "|".join(map(re.escape, vocabulary.readings))
    words.normalizer = normalizers.Replace(Regex(rf"^(?!(?:{names}) [^ \n]+\n)[^\n]*\n"), "")
    return PreTrainedTokenizerFast(
        tokenizer_object=words,
        pad_token=PAD,
        unk_token=UNKNOWN,
        eos_token=END,
        extra_special_tokens=[ASK],
        chat_template=_TEMPLATE.replace("ASK", ASK).replace("END", END),
        padding_side="left",
    )

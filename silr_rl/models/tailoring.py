"""Giving a pretrained model's layers a new vocabulary, in which tokens for near numbers lie near each other.

With its own vocabulary, a small model must first learn that 37 is next to 38, one pair at a time. Here a lesson about
one value carries over to its neighbours. The new tables are fixed, and know nothing of which call is good.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from torch import nn
from transformers import GenerationConfig, PreTrainedTokenizerFast

from silr_rl.errors import InputError

# All tuned on dev; docs/results.md has what they are worth.
_RADIANS_PER_DEVIATION = 0.6
_WIDEST_ANGLE = 2.6  # short of half a turn, so that a very high and a very low reading stay apart
_OCTAVES = torch.arange(6) * 0.75
_ENDING_AMPLITUDE = 3.0
_KIND_AMPLITUDE = 4.0

PAD, UNKNOWN, ASK, END = SPECIAL = ("<|pad|>", "<|unknown|>", "<|call|>", "<|end|>")

_TEMPLATE = (
    "{% for message in messages %}"
    "{% if message['role'] == 'assistant' %}ASK{{ message['content'] }}END"
    "{% elif message['role'] == 'user' %}{{ message['content'] ~ '\\n' }}"
    "{% endif %}{% endfor %}{% if add_generation_prompt %}ASK{% endif %}"
)


@dataclass(frozen=True)
class Vocabulary:
    """Made for one suite: a token for each line that a prompt can have, and two for each call.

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


def tailor(model: Any, vocabulary: Vocabulary, layers: int | None) -> None:
    """In place: keep the first `layers`, and replace the embeddings and the output head."""
    if layers is not None:
        _keep_layers(model, layers)
    old, generator = model.get_input_embeddings().weight.detach(), torch.Generator().manual_seed(0)
    size, width = len(vocabulary.tokens), old.size(1)
    inputs = _embeddings(vocabulary, width, generator).to(old) * old.norm(dim=1).mean()
    model.config.tie_word_embeddings = False
    model.resize_token_embeddings(size, mean_resizing=False)
    model.get_input_embeddings().weight = nn.Parameter(inputs)
    model.get_output_embeddings().weight = nn.Parameter(_head(vocabulary, width, generator).to(old))
    # The last norm's scales suit the old head, and would let a few of the new one's directions drown the rest.
    last_norm = [part for part in model.base_model.children() if "Norm" in type(part).__name__][-1:]
    for part in (*last_norm, model.get_output_embeddings()):
        if getattr(part, "bias", None) is not None:
            nn.init.zeros_(part.bias)
    for part in last_norm:
        nn.init.ones_(part.weight)
    special = {"bos_token_id": None, "eos_token_id": SPECIAL.index(END), "pad_token_id": SPECIAL.index(PAD)}
    model.config.update(special)
    model.generation_config = GenerationConfig(**special)


def _keep_layers(model: Any, count: int) -> None:
    config = model.config
    if count > (depth := config.num_hidden_layers):
        raise InputError(f"readings.layers: the model has {depth} layers, not {count}")
    stack = next(part for part in model.modules() if isinstance(part, nn.ModuleList) and len(part) == depth)
    del stack[count:]
    config.num_hidden_layers = count
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[:count]


def _directions(count: int, width: int, generator: torch.Generator) -> torch.Tensor:
    """Unit vectors at right angles to each other, or nearly so where there are more of them than dimensions."""
    return nn.functional.normalize(nn.init.orthogonal_(torch.empty(count, width), generator=generator))


def _embeddings(vocabulary: Vocabulary, width: int, generator: torch.Generator) -> torch.Tensor:
    """Each feature has three directions: two in which its value turns like a dial's needle, and one to name it."""
    words = len(SPECIAL) + len(vocabulary.openings)
    directions = _directions(words + 1 + 3 * len(vocabulary.readings), width, generator)
    rows = [directions[:words], directions[words].expand(len(vocabulary.endings), -1)]
    for levels, dial in zip(vocabulary.readings.values(), directions[words + 1 :].split(3), strict=True):
        angle = (torch.tensor([*levels.values()]) * _RADIANS_PER_DEVIATION).clamp(-_WIDEST_ANGLE, _WIDEST_ANGLE)
        rows.append(torch.stack([angle.sin(), angle.cos() - 0.8, torch.full_like(angle, 0.5)], dim=1) @ dial)
    return torch.cat(rows)


def _head(vocabulary: Vocabulary, width: int, generator: torch.Generator) -> torch.Tensor:
    """The logits of the endings are a sum of slow waves, so they are smooth in the number.

    Openings, endings and the end token each share one more direction, by which the warm start teaches their order.
    """
    openings, endings = len(vocabulary.openings), len(vocabulary.endings)
    kinds, actuators, waves = _directions(3 + openings + 2 * len(_OCTAVES), width, generator).split(
        [3, openings, 2 * len(_OCTAVES)]
    )
    phase = 1.5 * torch.linspace(-1, 1, endings)[:, None] * 2**_OCTAVES
    smooth = torch.cat([phase.cos(), phase.sin()], dim=1) / 2 ** _OCTAVES.repeat(2)
    head = torch.zeros(len(vocabulary.tokens), width)
    head[SPECIAL.index(END)] = _KIND_AMPLITUDE * kinds[0]
    head[len(SPECIAL) :][: openings + endings] = torch.cat(
        [_KIND_AMPLITUDE * kinds[1] + actuators, _KIND_AMPLITUDE * kinds[2] + _ENDING_AMPLITUDE * smooth @ waves]
    )
    return head

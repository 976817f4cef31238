"""Chat templates that are amended in their own text, so that a trainer or a server renders what we do."""

import json
from collections.abc import Mapping
from typing import Any

from jinja2 import TemplateError

_SYSTEM_INTO_USER = (
    "{%- if messages[0]['role'] == 'system' -%}"
    "{%- set joined = messages[0]['content'] ~ '\\n\\n' ~ messages[1]['content'] -%}"
    "{%- set messages = [{'role': 'user', 'content': joined}] + messages[2:] -%}"
    "{%- endif -%}"
)


def accept_system_messages(tokenizer: Any) -> None:
    """Where the template refuses or drops a system message, have it put that text before the first user message."""
    marker = "silr0system"
    chat = [{"role": "system", "content": marker}, {"role": "user", "content": "?"}]
    try:
        shown = marker in tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    except TemplateError:
        shown = False
    if not shown:
        _prepend(tokenizer, _SYSTEM_INTO_USER)
        tokenizer.apply_chat_template(chat, tokenize=False)  # it may have had another objection


def set_template_defaults(tokenizer: Any, options: Mapping[str, Any]) -> None:
    """Make these the values of the template's arguments where a caller gives none."""
    for name, value in options.items():
        if name.isidentifier() and value is not None:
            text = json.dumps(value, ensure_ascii=False)
            _prepend(tokenizer, f"{{%- if {name} is not defined -%}}{{%- set {name} = {text} -%}}{{%- endif -%}}")


def _prepend(tokenizer: Any, statements: str) -> None:
    # The last tag strips no white space after it, with which the template itself may begin.
    head, template = statements.removesuffix("-%}") + "%}{{ '' }}", tokenizer.chat_template
    is_named = isinstance(template, dict)
    tokenizer.chat_template = {name: head + text for name, text in template.items()} if is_named else head + template

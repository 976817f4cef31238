"""The `silr` command. Each subcommand parses, calls and prints, and imports what it needs only once it runs."""

import logging
import os
import sys
from collections.abc import Sequence
from io import TextIOWrapper
from typing import Annotated

import typer

from silr_rl.cli import advice, analysis, answers, domains, episodes, evaluation, plans, training
from silr_rl.cli.output import LogFormatter
from silr_rl.errors import InputError, printable
from silr_rl.runtime.collector import collect_seldom
from silr_rl.runtime.processes import launched
from silr_rl.runtime.progress import log
from silr_rl.runtime.trust import FLAG, trust_code

app = typer.Typer(
    help="Train and evaluate LLM tool agents on simulator-verified rewards.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (advice, training, evaluation, analysis, episodes, domains):
    app.add_typer(module.app)
app.add_typer(answers.app, name="answers")
app.add_typer(plans.app, name="plans")


@app.callback()
def _common_options(
    context: typer.Context,
    trust: Annotated[bool, typer.Option(FLAG, help="Run code that only a stored run or a data file names.")] = False,
) -> None:
    if trust:
        context.with_resource(trust_code())


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line and exit: with 0 on success, 2 for bad input, and 1 for any other failure."""
    if arguments is None:  # the process is the command's own
        collect_seldom()
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(LogFormatter())
    log.addHandler(handler)
    log.setLevel(logging.ERROR if launched().rank else logging.INFO)
    if isinstance(sys.stdout, TextIOWrapper):  # results have arrows and users' names, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        # The flag belongs to no one command, and may stand anywhere.
        app(sorted(sys.argv[1:] if arguments is None else arguments, key=lambda word: word != FLAG), prog_name="silr")
    except (InputError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        log.removeHandler(handler)

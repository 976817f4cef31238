"""`silr answers`."""

import typer

from silr_rl.cli.analysis import show_analysis
from silr_rl.cli.flags import JsonFlag, Out, Run, derived
from silr_rl.cli.output import print_json, print_table

app = typer.Typer(help="Select among sampled answers under evidence, and score their steps.", no_args_is_help=True)

HELP = {
    "pool": "A pool, or a file of GSM8K, its model solutions, or HotpotQA.",
    "limit": "Use only the first questions.",
    "normalisation": "default, or hotpotqa to score retrieval as that benchmark's script does.",
    "tolerance": "A number is correct within this share of the gold.",
}


@derived(app, "pool", "silr_rl.answers:build_pool", HELP)
def pool(run: Run, as_json: JsonFlag = False) -> None:
    """Sample a frozen pool of candidates. Without a policy, convert the file to our format."""
    result = run()
    if as_json:
        return print_json(result)
    rows = [(key.replace("_", " "), str(result[key])) for key in ("questions", "candidates", "without_answer")]
    print_table(f"Wrote {result['out']}", ("what", "count"), rows)


@derived(app, "select", "silr_rl.answers:select_answers", HELP)
def select(run: Run, out: Out = None, as_json: JsonFlag = False) -> None:
    """Run first, majority, judge and EL-DGR on one pool, and audit their decisions. Exits with 1 if a call failed."""
    result = show_analysis(run, out, as_json)
    raise typer.Exit(int(any(calls["failed"] for calls in result["calls"].values())))


@derived(app, "score", "silr_rl.answers:score_steps", HELP)
def score(run: Run, out: Out = None, as_json: JsonFlag = False) -> None:
    """Score each candidate's steps channel by channel, and say why."""
    show_analysis(run, out, as_json)

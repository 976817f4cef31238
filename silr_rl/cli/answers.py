"""`silr answers`."""

from pathlib import Path
from typing import Annotated

import typer

from silr_rl.cli.output import (
    ApiKeyEnv,
    Concurrency,
    JsonFlag,
    Out,
    Retries,
    ServedModel,
    Timeout,
    print_json,
    print_table,
    results_only,
    serving_options,
    show_analysis,
)

app: typer.Typer = typer.Typer(
    help="Select among sampled answers under evidence, and score their steps.", no_args_is_help=True
)

Source = Annotated[Path, typer.Argument(help="A pool, or a file of GSM8K, its model solutions, or HotpotQA.")]
Limit = Annotated[int | None, typer.Option(help="Use only the first questions.")]
Normalisation = Annotated[str, typer.Option(help="default, or hotpotqa to score as that benchmark's script does.")]
Tolerance = Annotated[float, typer.Option(help="A number is correct within this share of the gold.")]


@app.command()
def pool(
    context: typer.Context,
    file: Source,
    out: Annotated[Path, typer.Option(help="The new JSON Lines file. Repeat the command to resume.")],
    policies: Annotated[
        list[str] | None, typer.Option("--policy", help="A hub id, model or run folder, or endpoint; repeatable.")
    ] = None,
    samples: Annotated[int, typer.Option(help="Candidates from each policy.")] = 4,
    temperature: Annotated[float, typer.Option(help="0 is greedy.")] = 0.7,
    top_p: Annotated[float, typer.Option(help="Nucleus sampling.")] = 0.9,
    max_tokens: Annotated[int | None, typer.Option(help="256 by default, or 32 with --direct.")] = None,
    direct: Annotated[bool, typer.Option("--direct", help="Ask for the answer alone, without steps.")] = False,
    limit: Limit = None,
    seed: Annotated[int, typer.Option(help="For sampling.")] = 0,
    model: ServedModel = None,
    concurrency: Concurrency = 8,
    timeout: Timeout = 120.0,
    retries: Retries = 4,
    api_key_env: ApiKeyEnv = None,
    as_json: JsonFlag = False,
) -> None:
    """Sample a frozen pool of candidates. Without a policy, convert the file to our format."""
    from silr_rl.answers import build_pool

    with results_only():
        result = build_pool(
            file,
            out,
            policies or (),
            samples=samples,
            temperature=temperature,
            top_p=top_p,
            max_tokens=max_tokens,
            direct=direct,
            limit=limit,
            seed=seed,
            **serving_options(context, *policies or ()),
        )
    if as_json:
        return print_json(result)
    rows = [(key.replace("_", " "), str(result[key])) for key in ("questions", "candidates", "without_answer")]
    print_table(f"Wrote {out}", ("what", "count"), rows)


@app.command()
def select(
    context: typer.Context,
    file: Source,
    judge: Annotated[str | None, typer.Option(help="A hub id, folder or endpoint, for results not yet stored.")] = None,
    repair: Annotated[str | None, typer.Option(help="The model that repairs; by default the judge.")] = None,
    store: Annotated[
        Path | None, typer.Option(help="The new pool with the models' results; by default NAME.judged.jsonl.")
    ] = None,
    selector: Annotated[
        str | None,
        typer.Option(help="The selector that decides; el_dgr is the paper's.", show_default="el_dgr_safe, or majority"),
    ] = None,
    certificate: Annotated[str, typer.Option(help="words, or the paper's raw substring.")] = "words",
    normalisation: Normalisation = "default",
    tolerance: Tolerance = 0.0,
    limit: Limit = None,
    model: ServedModel = None,
    concurrency: Concurrency = 8,
    timeout: Timeout = 120.0,
    retries: Retries = 4,
    api_key_env: ApiKeyEnv = None,
    out: Out = None,
    as_json: JsonFlag = False,
) -> None:
    """Run first, majority, judge and EL-DGR on one pool, and audit their decisions. Exits with 1 if a call failed."""
    from silr_rl.answers import select_answers

    serving = serving_options(context, judge, repair)
    result = show_analysis(
        lambda: select_answers(
            file,
            judge=judge,
            repair=repair,
            store=store,
            selector=selector,
            certificate=certificate,
            limit=limit,
            normalisation=normalisation,
            tolerance=tolerance,
            **serving,
        ),
        out,
        as_json,
    )
    raise typer.Exit(int(any(calls["failed"] for calls in result["calls"].values())))


@app.command()
def score(
    file: Source,
    reward: Annotated[
        str,
        typer.Option(help="verified, or the paper's ra_msd. auto verifies sums, and gates ra_msd on retrieval."),
    ] = "auto",
    drop: Annotated[list[str] | None, typer.Option(help="A channel to leave out; repeatable.")] = None,
    corpus: Annotated[Path | None, typer.Option(help="Solutions or passages, for questions without evidence.")] = None,
    policy: Annotated[str | None, typer.Option(help="A local model, for the calibration channel's confidence.")] = None,
    nli: Annotated[str | None, typer.Option(help="Another NLI model.")] = None,
    nli_score: Annotated[str, typer.Option(help="label, or difference of probabilities.")] = "label",
    eta: Annotated[float, typer.Option(help="A step is unsupported at this best NLI score or below.")] = -0.8,
    delta: Annotated[float, typer.Option(help="It is conflated if it scores this or more all the same.")] = 0.85,
    normalisation: Normalisation = "default",
    tolerance: Tolerance = 0.0,
    limit: Limit = None,
    out: Out = None,
    as_json: JsonFlag = False,
) -> None:
    """Score each candidate's steps channel by channel, and say why."""
    from silr_rl.answers import score_steps

    show_analysis(
        lambda: score_steps(
            file,
            reward=reward,
            drop=drop or (),
            corpus=corpus,
            policy=policy,
            nli=nli,
            nli_score=nli_score,
            eta=eta,
            delta=delta,
            normalisation=normalisation,
            tolerance=tolerance,
            limit=limit,
        ),
        out,
        as_json,
    )

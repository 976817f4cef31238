"""A step reward's channels on a pool's steps."""

from collections.abc import Iterator

from silr_rl.report.blocks import Block, Cell, Column, Record, Table, counted

SHOWN_STEPS = 24


def title(result: Record) -> str:
    return f"Step scores on {result['pool']}"


def blocks(result: Record) -> Iterator[Block]:
    candidates = counted(len(result["candidates"]), "candidate")
    yield f"{counted(result['steps'], 'step')} of {candidates}, read by {result['nli'] or 'the verifier'}."
    yield from map(str, result["notes"])
    if not result["steps"]:
        return
    names, variance = list(result["weights"]), result["variance"]
    rows: list[list[Cell]] = [[name, result["weights"][name], result["means"][name]] for name in names]
    yield Table("channels", "Channels", [Column("channel"), Column("weight", ".3f"), Column("mean", ".3f")], rows)
    rows = [["closed by the gate", result["gated"]], [f"unsupported, η = {result['eta']}", result["unsupported_rate"]]]
    rows += [[f"conflated by {name}, δ = {result['delta']}", rate] for name, rate in result["conflation_rate"].items()]
    rows = rows if result["nli"] else rows[:1]
    yield Table("step_rates", "Shares of steps", [Column("steps"), Column("share", ".3f")], rows)
    if separation := result["separation"]:
        rows = [
            [name.replace("_", " "), found["correct"], found["wrong"], found["auc"]]
            for name, found in separation.items()
        ]
        columns = [Column("score"), *(Column(name, ".3f") for name in ("if correct", "if wrong", "AUC"))]
        note = "AUC is how often a correct candidate outscores a wrong one; 0.5 is chance."
        yield Table("separation", "Correct candidates against wrong ones", columns, rows, note)
    if variance:
        labels = {"own": "channels alone", "cross": "covariances", "weighted": "their sum", "gated": "behind the gate"}
        rows = [[label, variance[key]] for key, label in labels.items()]
        yield Table("variance", "Variance of a step's score", [Column("part"), Column("variance", "+.4f")], rows)
    rows = [
        [
            f"{c['id']}/{c['candidate']}",
            step["text"][:70],
            *(step["channels"].get(n) for n in names),
            step["reward"],
            _why(step),
        ]
        for c in result["candidates"][:SHOWN_STEPS]
        for step in c["steps"]
    ]
    columns = [Column("candidate"), Column("step"), *(Column(name[:5], ".2f") for name in names)]
    note = "The JSON has every step, with its passages, counterfactual and unsupported claims."
    yield Table(
        "steps", "The first steps", [*columns, Column("reward", ".2f"), Column("gate")], rows[:SHOWN_STEPS], note
    )


def _why(step: Record) -> str:
    return f"closed by {' and '.join(step['gated_by'])}" if step["gated_by"] else "open"

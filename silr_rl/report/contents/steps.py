"""A step reward's channels on a pool's steps."""

from collections.abc import Iterator

from silr_rl.report.blocks import Block, Cell, Column, Record, Table, counted, table_of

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
        scores = {name.replace("_", " "): found for name, found in separation.items()}
        headings = {"correct": "if correct", "wrong": "if wrong", "auc": "AUC"}
        columns = {key: Column(heading, ".3f") for key, heading in headings.items()}
        note = "AUC is how often a correct candidate outscores a wrong one; 0.5 is chance."
        yield table_of("separation", "Correct candidates against wrong ones", "score", scores, columns, note)
    if variance:
        labels = {"own": "channels alone", "cross": "covariances", "weighted": "their sum", "gated": "behind the gate"}
        rows = [[label, variance[key]] for key, label in labels.items()]
        yield Table("variance", "Variance of a step's score", [Column("part"), Column("variance", "+.4f")], rows)
    yield _first_steps(result["candidates"], names)


def _first_steps(candidates: list[Record], channels: list[str]) -> Table:
    rows = []
    for candidate in candidates[:SHOWN_STEPS]:
        label = f"{candidate['id']}/{candidate['candidate']}"
        for step in candidate["steps"]:
            gate = f"closed by {' and '.join(step['gated_by'])}" if step["gated_by"] else "open"
            rows.append([label, step["text"][:70], *map(step["channels"].get, channels), step["reward"], gate])
    columns = [Column("candidate"), Column("step"), *(Column(name[:5], ".2f") for name in channels)]
    columns += [Column("reward", ".2f"), Column("gate")]
    note = "The JSON has every step, with its passages, counterfactual and unsupported claims."
    return Table("steps", "The first steps", columns, rows[:SHOWN_STEPS], note)

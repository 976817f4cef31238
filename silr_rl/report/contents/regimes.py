"""The controlled regimes."""

from collections.abc import Iterator

from silr_rl.report.blocks import Block, Cell, Column, Estimate, Figure, Record, Table, counted
from silr_rl.report.figures import Bar, Curve, curves, heat_maps, intervals

REGIMES = ("heterogeneity", "coupling")


def title(result: Record) -> str:
    return f"Controlled regimes, {result['policy']} policy"


def blocks(result: Record) -> Iterator[Block]:
    arms, untrained = list(result[REGIMES[0]]), result["untrained"]
    rates = {name: {arm: Estimate(result[name][arm], result["ci95"][name][arm]) for arm in arms} for name in REGIMES}
    rows: list[list[Cell]] = [[arm, *(rates[name][arm] for name in REGIMES)] for arm in arms]
    yield Table(
        "regimes",
        f"Recovery after training, over {counted(result['seeds'], 'seed')} with 95% intervals",
        [Column("arm"), *(Column(name, ".3f") for name in REGIMES)],
        [*rows, ["(untrained)", *(untrained[name] for name in REGIMES)]],
        "These synthetic worlds have no costs. They show why a reward can fail, and do not predict a real task."
        " A constant reward, as verdict is here, also passes coupling: a lost element shortens the episode.",
    )
    bars = {name: [Bar(arm, estimate) for arm, estimate in by_arm.items()] for name, by_arm in rates.items()}
    for name in REGIMES:
        bars[name].append(Bar("(untrained)", Estimate(untrained[name], None), muted=True))
    yield Figure("regimes", "Recovery after training", intervals(bars, "recovery"))
    if result["sweeps"]:
        yield from _sweeps(result["sweeps"]["size_ratio"], result["sweeps"]["coupling"], arms)


def _sweeps(by_ratio: list[Record], by_coupling: list[Record], arms: list[str]) -> Iterator[Block]:
    columns = [Column(arm, ".2f") for arm in arms]
    heading = "Heterogeneity: recovery by the size ratio of the two families"
    rows = [[row["ratio"], *(row["arms"][arm] for arm in arms)] for row in by_ratio]
    yield Table("sweep_size_ratio", heading, [Column("ratio", "g"), *columns], rows)
    lines = [Curve(arm, [row["ratio"] for row in by_ratio], [row["arms"][arm] for row in by_ratio]) for arm in arms]
    yield Figure("sweep_size_ratio", heading, curves({"recovery": lines}, "large ÷ small severity"))

    heading = "Coupling: recovery by coupling and limit"
    cells = {(row["coupling"], row["limit"]): row["arms"] for row in by_coupling}
    rows = [[*cell, *(rates[arm] for arm in arms)] for cell, rates in cells.items()]
    yield Table("sweep_coupling", heading, [Column("coupling", "g"), Column("limit", "g"), *columns], rows)
    couplings, limits = (sorted(set(values)) for values in zip(*cells, strict=True))
    maps = {arm: [[cells[coupling, limit][arm] for limit in limits] for coupling in couplings] for arm in arms}
    yield Figure("sweep_coupling", heading, heat_maps(maps, ("limit", limits), ("coupling", couplings)))

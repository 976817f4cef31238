"""The costs that every table shows beside a policy's rate, so that no rate is read without its price."""

# By their keys in a summary, each with its title and its format.
COST_COLUMNS = {"cost": ("cost", ".4g"), "shed_mwh": ("MWh shed", ".4g"), "curtailed_mwh": ("MWh curtailed", ".4g")}
NOT_KNOWN = "n/a"


def cost_note(rate: str) -> str:
    """`rate` is the key of the figure that the costs stand beside."""
    scope = "totals over the ticks"
    if rate == "recovery":
        scope = "means over each policy's own recoveries, for one step in the state where the recovery ends"
    return (
        "Cost (in the simulator's own unit), MWh shed (demand that is cut off) and MWh curtailed (renewable energy"
        f" that is thrown away) are {scope}."
        f" {NOT_KNOWN} is not 0: there was nothing to measure, or the figure was not recorded."
    )

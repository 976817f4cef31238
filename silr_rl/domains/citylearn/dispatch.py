"""Two ways to set the batteries without a model: an engineer's rule, and the optimum."""

from collections.abc import Callable
from typing import Any

import numpy as np

from silr_rl.domains.citylearn.district import District
from silr_rl.domains.citylearn.state import CityState

# The rule aims this far inside the band, as a share of capacity, and inside the feeder's limits, in kW. Tuned on dev.
CHARGE_MARGIN = 0.04
FEEDER_MARGIN = 1.0
NOMINAL_EFFICIENCY = 0.9
_HALVINGS = 20


def relieve(
    district: District, state: CityState, soc_after: np.ndarray, net_kw: float, allowed: np.ndarray
) -> tuple[int, float]:
    """A battery and its power, from the meters and the nameplates alone.

    Each battery could go to the power that brings the feeder inside its limits, as far as its own band allows. Of those
    moves the rule takes one that does not hurt the feeder, and one that mends a band before one that does not.
    """
    capacity, top = np.array([(b.capacity_kwh, b.power_kw) for b in district.batteries]).T

    def power_to(soc: Any) -> Any:
        stored = (soc - state.soc_kwh) / district.step_hours
        return np.clip(np.where(stored > 0, stored / NOMINAL_EFFICIENCY, stored * NOMINAL_EFFICIENCY), -top, top)

    floor, ceiling = (edge * capacity for edge in state.soc_band)
    least, most = power_to(floor + CHARGE_MARGIN * capacity), power_to(ceiling - CHARGE_MARGIN * capacity)
    flowing, astray = power_to(soc_after), (soc_after < floor) | (soc_after > ceiling)
    aim = np.clip(net_kw, FEEDER_MARGIN - state.export_limit_kw, state.import_limit_kw - FEEDER_MARGIN)
    wanted = np.clip(flowing + aim - net_kw, least, most).clip(*allowed)

    def excess(net: Any) -> Any:
        return np.maximum(net - state.import_limit_kw, -net - state.export_limit_kw).clip(min=0)

    gain = excess(net_kw) - excess(net_kw + wanted - flowing)
    useful = (astray | (gain > 0.01)) & (allowed[0] < allowed[1])
    best = max(range(len(top)), key=lambda n: (useful[n], gain[n] >= 0, astray[n], gain[n]))
    return best, float(np.clip(round(wanted[best], 2), *allowed[:, best]))


def cheapest(district: District, state: CityState, allowed: np.ndarray) -> CityState | None:
    """The state that meets every limit with the least battery power, by bisection on the simulator's batteries."""
    safe = (_safe_range(district, state, index) for index in range(len(district.batteries)))
    ranges = [(max(a, low), min(b, high)) for (a, b), (low, high) in zip(safe, allowed.T.tolist(), strict=True)]
    if any(least > most for least, most in ranges):
        return None
    powers = [min(max(0.0, least), most) for least, most in ranges]

    def net(index: int, power: float) -> float:
        chosen = [*powers[:index], power, *powers[index + 1 :]]
        results = map(district.run_battery, range(len(chosen)), state.soc_kwh, chosen, state.worn_kwh)
        return state.idle_load_kw + sum(flowing for _, flowing in results)

    high, low = state.import_limit_kw - 1e-3, 1e-3 - state.export_limit_kw
    # Every kW costs the same, so the batteries with the most room go first, and few have to move.
    for index in sorted(range(len(powers)), key=lambda n: ranges[n][0] if net(0, powers[0]) > high else -ranges[n][1]):
        if (now := net(index, powers[index])) > high:
            powers[index] = _nearest(lambda p, n=index: net(n, p) <= high, powers[index], ranges[index][0])  # type: ignore[misc]
        elif now < low:
            powers[index] = _nearest(lambda p, n=index: net(n, p) >= low, powers[index], ranges[index][1])  # type: ignore[misc]
    return state._replace(power_kw=tuple(powers)) if low <= net(0, powers[0]) <= high else None


def least_power(district: District, state: CityState, index: int, kwh: float) -> float:
    """At which a battery ends the step with this charge or, if it has less, is not discharged."""

    def keeps(power: float) -> bool:
        return bool(district.run_battery(index, state.soc_kwh[index], power, state.worn_kwh[index])[0] >= kwh)

    return _nearest(keeps, -district.batteries[index].power_kw, 0.0)


def _safe_range(district: District, state: CityState, index: int) -> tuple[float, float]:
    battery = district.batteries[index]
    floor, ceiling = (edge * battery.capacity_kwh for edge in state.soc_band)

    def soc(power: float) -> float:
        return district.run_battery(index, state.soc_kwh[index], power, state.worn_kwh[index])[0]

    top = battery.power_kw
    least = _nearest(lambda p: soc(p) >= floor + 1e-4, -top, top)
    return least, _nearest(lambda p: soc(p) <= ceiling - 1e-4, top, -top)


def _nearest(holds: Callable[[float], bool], start: float, end: float) -> float:
    """The point nearest to `start` from which the condition holds up to `end`; or else `end`."""
    if holds(start):
        return start
    for _ in range(_HALVINGS):
        start, end = (start, middle) if holds(middle := (start + end) / 2) else (middle, end)
    return end

"""Newton's method for the AC power flow, compiled by Numba. Each point is solved as it would be alone.

The unknowns are the angles and the logarithms of the magnitudes. A Jacobian's factors are kept for as long as the steps
shrink quickly, and a point begins with those of the network's typical state, so most need none of their own.

The Jacobian is a sparse matrix of real 2×2 blocks. A pair of numbers is held as one complex number, and a block as its
two columns. Nodes are eliminated in a fixed order, without pivoting between them, since the diagonal blocks dominate.
All compiled code is in this file, because Numba renews what it has kept only when the caller's own file changes.
"""

import cmath
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np

from silr_rl.domains.fields import Array

FREE, HELD, SLACK = 0, 1, 2
TOLERANCE = 1e-10  # for the step that would come next, as an angle in radians or a voltage in p.u.
_ITERATIONS = 30
_NEXT = np.uint32(1)  # keeps an index unsigned, which spares a test for negative ones
_LARGE, _DIVERGED = 0.3, 5.0
_SMALL = 0.03  # a step, or its share of the last one, after which the same factors serve again

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(function: Function) -> Function:
    """On first use, and then kept beside the bytecode. Dividing by zero gives NaN, which stands for no solution."""
    return cast(Function, numba.njit(cache=True, error_model="numpy", fastmath={"contract"})(function))


class Pattern(NamedTuple):
    """Where the blocks lie, with those that elimination fills in. Rows and columns are numbered as they are eliminated.

    Row n has the entries from `first[n]` until `first[n + 1]`, by rising column.
    """

    first: Array
    diagonal: Array
    columns: Array


class Nodes(NamedTuple):
    """`inputs` has the node of each column of a point's powers, and `holders` that of each of its set-points."""

    kinds: Array
    q_limits: Array
    fixed_power: Array
    set_points: Array
    inputs: Array
    holders: Array


class Branches(NamedTuple):
    """`entries` has the places of each stamp's four admittances in the pattern. `gauges` are those of `Circuit`."""

    ends: Array
    stamps: Array
    entries: Array
    varied: Array
    gauges: Array
    weights: Array


class Results(NamedTuple):
    """A row for each point, with NaN where there is no solution.

    Attributes:
        loading: for each meter, its highest reading, which is negative if active power leaves at its first gauge.
        given: the power that each node's slack or generators give, beyond the point's inputs.
        losses: the active power that all branches take.
    """

    voltage: Array
    loading: Array
    given: Array
    losses: Array


@_compiled
def _times(left: complex, right: complex, pair: complex) -> complex:
    return complex(left.real * pair.real + right.real * pair.imag, left.imag * pair.real + right.imag * pair.imag)


@_compiled
def _factorise(pattern: Pattern, blocks: Array, places: Array) -> None:
    """In place, with the diagonal blocks inverted. `places` is room for a number for each node."""
    first, diagonal, columns = pattern
    for row in range(len(diagonal)):
        for entry in range(first[row], first[row + 1]):
            places[columns[entry]] = entry
        for entry in range(first[row], diagonal[row]):
            pivot, left, right = diagonal[columns[entry]], blocks[entry, 0], blocks[entry, 1]
            left, right = _times(left, right, blocks[pivot, 0]), _times(left, right, blocks[pivot, 1])
            blocks[entry, 0], blocks[entry, 1] = left, right
            for upper in range(pivot + _NEXT, first[columns[entry] + 1]):
                blocks[places[columns[upper]], 0] -= _times(left, right, blocks[upper, 0])
                blocks[places[columns[upper]], 1] -= _times(left, right, blocks[upper, 1])
        left, right = blocks[diagonal[row], 0], blocks[diagonal[row], 1]
        scale = 1 / (left.real * right.imag - right.real * left.imag)
        blocks[diagonal[row], 0] = complex(right.imag * scale, -left.imag * scale)
        blocks[diagonal[row], 1] = complex(-right.real * scale, left.real * scale)


@_compiled
def _substitute(pattern: Pattern, factors: Array, pairs: Array) -> None:
    """Turns the right-hand side into the solution."""
    first, diagonal, columns = pattern
    for row in range(len(diagonal)):
        pair = pairs[row]
        for entry in range(first[row], diagonal[row]):
            pair -= _times(factors[entry, 0], factors[entry, 1], pairs[columns[entry]])
        pairs[row] = pair
    for row in range(len(diagonal) - 1, -1, -1):
        pair, pivot = pairs[row], diagonal[row]
        for entry in range(pivot + _NEXT, first[row + 1]):
            pair -= _times(factors[entry, 0], factors[entry, 1], pairs[columns[entry]])
        pairs[row] = _times(factors[pivot, 0], factors[pivot, 1], pair)


@_compiled
def _inject(pattern: Pattern, admittances: Array, voltage: Array, injected: Array) -> None:
    first, _, columns = pattern
    for row in range(len(voltage)):
        current = 0j
        for entry in range(first[row], first[row + 1]):
            current += admittances[entry] * voltage[columns[entry]]
        injected[row] = voltage[row] * current.conjugate()


@_compiled
def _binding(power: complex, kind: int) -> complex:
    """The part of a node's power that the solution must meet."""
    return complex(power.real if kind != SLACK else 0.0, power.imag if kind == FREE else 0.0)


@_compiled
def linearise(pattern: Pattern, admittances: Array, kinds: Array, voltage: Array, factors: Array) -> None:
    """Fills in the Jacobian's factors. Where a power is not binding, the equation is that its unknown stays."""
    for row in range(len(voltage)):
        kind, injected = kinds[row], 0j
        for entry in range(pattern.first[row], pattern.first[row + 1]):
            mutual = voltage[row] * (admittances[entry] * voltage[pattern.columns[entry]]).conjugate()
            factors[entry, 0] = _binding(complex(mutual.imag, -mutual.real), kind)
            factors[entry, 1] = _binding(mutual, kind)
            injected += mutual
        factors[pattern.diagonal[row], 0] += _binding(1j * injected, kind) + (1 if kind == SLACK else 0)
        factors[pattern.diagonal[row], 1] += _binding(injected, kind) + (0 if kind == FREE else 1j)
    _factorise(pattern, factors, np.empty(len(voltage), np.uint32))


@_compiled
def _settle(
    pattern: Pattern, admittances: Array, kinds: Array, power: Array, voltage: Array, factors: Array, room: Array
) -> bool:
    """Moves `voltage` to the solution, if it finds one. It begins with the `factors`, unless those are empty."""
    step, last = np.empty_like(voltage), math.inf
    stale = not len(factors)
    for _ in range(_ITERATIONS):
        if stale:
            factors = room
            linearise(pattern, admittances, kinds, voltage, factors)
        _inject(pattern, admittances, voltage, step)
        for node in range(len(voltage)):
            step[node] = _binding(power[node] - step[node], kinds[node])
        _substitute(pattern, factors, step)
        size = total = 0.0
        for pair in step:
            size, total = max(size, abs(pair.real), abs(pair.imag)), total + pair.real + pair.imag
        if size > _DIVERGED or math.isnan(total):
            return False
        for node in range(len(voltage)):
            angle, growth = step[node].real, step[node].imag
            if size > _LARGE:
                voltage[node] *= cmath.exp(complex(growth, angle))
            else:  # nearly the same, much faster, and it too keeps a held magnitude exactly
                scale = (1 + growth + growth * growth / 2) / (1 + angle * angle / 4)
                voltage[node] *= complex(scale * (1 - angle * angle / 4), scale * angle)
        if size * (1.0 if last == math.inf else min(1.0, size / last)) <= TOLERANCE:
            return True
        stale, last = size > _SMALL * min(1.0, last), size
    return False


@_compiled
def _release(nodes: Nodes, injected: Array, kinds: Array, power: Array) -> bool:
    """As in pandapower, a generator that passes a reactive limit stays at it from then on. Says whether any did."""
    released = False
    for node in range(len(kinds)):
        given, low, high = (injected[node] - power[node]).imag, nodes.q_limits[node, 0], nodes.q_limits[node, 1]
        if kinds[node] == HELD and not low <= given <= high:
            power[node] += 1j * min(max(given, low), high)
            kinds[node], released = FREE, True
    return released


@_compiled
def _read_meters(branches: Branches, stamps: Array, voltage: Array, loading: Array) -> None:
    meter, sign, highest = -1, 0.0, 0.0
    for gauge in range(len(branches.gauges)):
        row, end = branches.gauges[gauge, 1], branches.gauges[gauge, 2]
        current = stamps[row, end, 0] * voltage[branches.ends[row, 0]]
        current += stamps[row, end, 1] * voltage[branches.ends[row, 1]]
        if branches.gauges[gauge, 0] != meter:
            meter, highest = branches.gauges[gauge, 0], 0.0
            sign = (voltage[branches.ends[row, end]] * current.conjugate()).real
        highest = max(highest, math.sqrt(current.real**2 + current.imag**2) * branches.weights[gauge])
        loading[meter] = math.copysign(highest, sign)


@_compiled
def _restamp(branches: Branches, varied: Array, stamps: Array, admittances: Array) -> bool:
    """Puts in a point's own stamps, and says whether any differs from the usual one."""
    differs = False
    for place, row in enumerate(branches.varied):
        for cell in range(4):
            end, other = divmod(cell, 2)
            stamps[row, end, other] = varied[place, end, other]
            change = stamps[row, end, other] - branches.stamps[row, end, other]
            if change != 0:
                admittances[branches.entries[row, cell]] += change
                differs = True
    return differs


@_compiled
def _repeats(table: Array, row: int) -> bool:
    cells = table.reshape(table.size)
    width = len(cells) // len(table)
    for cell in range(row * width, (row + 1) * width):  # noqa: SIM110  # Numba compiles no generator
        if cells[cell] != cells[cell - width]:
            return False
    return True


@_compiled
def _copy_results(results: Results, point: int) -> None:
    voltage, loading, given, losses = results
    for node in range(voltage.shape[1]):
        voltage[point, node], given[point, node] = voltage[point - 1, node], given[point - 1, node]
    for meter in range(loading.shape[1]):
        loading[point, meter] = loading[point - 1, meter]
    losses[point] = losses[point - 1]


@_compiled
def solve_points(
    pattern: Pattern,
    nodes: Nodes,
    branches: Branches,
    usual: Array,
    shared: Array,
    powers: Array,
    set_points: Array,
    varied: Array,
    starts: Array,
    results: Results,
) -> None:
    """`usual` has the admittances, and `shared` the factors that points with the usual stamps begin with, if any."""
    stamps, room = branches.stamps.copy(), np.empty((len(usual), 2), np.complex128)
    injected, aims = np.empty_like(nodes.fixed_power), nodes.set_points.copy()
    for point in range(len(powers)):
        if point and _repeats(powers, point) and _repeats(set_points, point) and _repeats(varied, point):
            _copy_results(results, point)  # as when a lever is set past its reach, again and again
            continue
        admittances, kinds, power = usual.copy(), nodes.kinds.copy(), nodes.fixed_power.copy()
        voltage, given, start = results.voltage[point], results.given[point], starts[point if len(starts) > 1 else 0]
        for column, node in enumerate(nodes.inputs):
            power[node] += powers[point, column]
        for column, node in enumerate(nodes.holders):
            aims[node] = set_points[point, column]
        for node in range(len(kinds)):
            voltage[node], given[node] = start[node], -power[node]
            if kinds[node] != FREE:
                voltage[node] *= aims[node] / math.sqrt(start[node].real ** 2 + start[node].imag ** 2)
        factors = shared[:0] if _restamp(branches, varied[point], stamps, admittances) else shared
        while True:
            solved = _settle(pattern, admittances, kinds, power, voltage, factors, room)
            _inject(pattern, admittances, voltage, injected)
            if not (solved and _release(nodes, injected, kinds, power)):
                break
            factors = shared[:0]
        results.losses[point] = 0.0
        for node in range(len(kinds)):
            if not solved:
                voltage[node] = injected[node] = complex(math.nan, math.nan)
            given[node] += injected[node]
            results.losses[point] += injected[node].real
        _read_meters(branches, stamps, voltage, results.loading[point])
        if not solved:
            results.loading[point] = math.nan

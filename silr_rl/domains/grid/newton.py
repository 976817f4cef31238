"""The AC power flow for many operating points of one network at once.

Points of one network have much the same Jacobian, so one factorisation serves them all, and each iteration is a few
matrix products. A point that does not settle so is solved alone, by Newton's method proper. A few
admittances may differ from point to point, as under different taps.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from silr_rl.domains.fields import Array

Complex = Any

TOLERANCE = 1e-9  # of an angle in radians, or a voltage in p.u.
_ROUGH = 0.05  # for a point that only serves to take the shared Jacobian at
_SHARED_ITERATIONS, _OWN_ITERATIONS = 60, 12
# Up to this many unknowns, multiplying by the inverse is faster than solving with sparse factors.
_DENSE, _DENSE_IF_SELDOM = 400, 60


@dataclass(frozen=True)
class Circuit:
    """In p.u. `held` marks the buses whose voltage a generator holds, within the reactive range of `q_limits`.

    `varied` has the rows and the columns of the admittances to which each point adds changes of its own.
    """

    admittance: Any
    slack: Array
    held: Array
    q_limits: Array
    varied: tuple[Array, ...]


class PowerFlow:
    """Within it, a point's inputs are one column: its buses' powers, and then its changes to the admittances."""

    def __init__(
        self, circuit: Circuit, guesses: Iterable[Complex], typical_power: Complex, often: bool = True
    ) -> None:
        self._circuit, self._angles, self._links = circuit, np.flatnonzero(~circuit.slack), circuit.admittance.tocoo()
        self._dense, count = _DENSE if often else _DENSE_IF_SELDOM, len(circuit.varied[0])
        self._scatter = count and sparse.csr_array(
            (np.ones(count), (circuit.varied[0], np.arange(count))), (len(typical_power), count)
        )
        for guess in guesses:
            solved = self._alone(
                guess, np.append(typical_power, np.zeros(count)), circuit.held, TOLERANCE if often else _ROUGH
            )
            self.typical = solved if np.isfinite(solved).all() else guess
            if self.typical is solved:
                break
        self._shared = lru_cache(maxsize=256)(self._factorise_shared)

    def injected(self, voltage: Complex, changes: Complex) -> Complex:
        current = self._circuit.admittance @ voltage
        if len(changes):
            current += self._scatter @ (changes * voltage[self._circuit.varied[1]])
        return voltage * current.conj()

    def solve(self, power: Complex, set_points: Array, changes: Complex) -> Complex:
        """Voltages, a column for each point. As in pandapower, a generator that meets a reactive limit stays at it."""
        circuit, (q_low, q_high), inputs = self._circuit, self._circuit.q_limits[..., None], np.vstack([power, changes])
        power = inputs[: len(power)]
        fixed = (circuit.slack | circuit.held)[:, None]
        voltage = self.typical[:, None] * np.where(fixed, set_points / abs(self.typical)[:, None], 1)
        held, pending = circuit.held[:, None].repeat(power.shape[1], axis=1), np.arange(power.shape[1])
        while len(pending):
            alike: dict[bytes, list[int]] = {}
            for point, pattern in zip(pending.tolist(), held.T[pending], strict=True):
                alike.setdefault(pattern.tobytes(), []).append(point)
            for key, points in alike.items():
                voltage[:, points] = self._together(voltage[:, points], inputs[:, points], key)
            if not circuit.held.any():
                break
            given = (self.injected(voltage[:, pending], changes[:, pending]) - power[:, pending]).imag
            over = held[:, pending] & ((given < q_low) | (given > q_high))
            power[:, pending] += 1j * np.where(over, given.clip(q_low, q_high), 0)
            held[:, pending] &= ~over
            pending = pending[over.any(axis=0)]
        return voltage

    def _together(self, start: Complex, inputs: Complex, held: bytes) -> Complex:
        free, step = self._shared(held)
        solved, points, voltage, wanted = np.full_like(start, np.nan), np.arange(start.shape[1]), start, inputs
        typical = abs(self.typical)[:, None]
        with np.errstate(all="ignore"):
            for _ in range(_SHARED_ITERATIONS):
                voltage, size = self._improve(voltage, wanted, free, step, (typical / abs(voltage)) ** 2)
                if not (going := (size > TOLERANCE) & (size < 2)).all():
                    solved[:, points[size <= TOLERANCE]] = voltage[:, size <= TOLERANCE]
                    points, voltage, wanted = points[going], voltage[:, going], wanted[:, going]
                if not len(points):
                    break
        for point in np.flatnonzero(np.isnan(solved[0])):
            solved[:, point] = self._alone(start[:, point], inputs[:, point], np.frombuffer(held, bool))
        return solved

    def _alone(self, start: Complex, inputs: Complex, held: Array, tolerance: float = TOLERANCE) -> Complex:
        free, voltage = np.flatnonzero(~(self._circuit.slack | held)), start[:, None]
        with np.errstate(all="ignore"):
            for _ in range(_OWN_ITERATIONS):
                try:
                    step = splu(self._jacobian(voltage[:, 0], free, inputs[len(start) :])).solve
                except RuntimeError:  # singular
                    break
                voltage, [size] = self._improve(voltage, inputs[:, None], free, step, 1.0)
                if size <= tolerance:
                    return voltage[:, 0]
                if not size < 5:
                    break
        return np.full_like(start, np.nan)

    def _improve(
        self, voltage: Complex, inputs: Complex, free: Array, step: Callable[[Array], Array], scale: Any
    ) -> tuple[Complex, Array]:
        """The unknowns are the angles and the logarithms of the free magnitudes."""
        power, changes = inputs[: len(voltage)], inputs[len(voltage) :]
        lacking, count = (power - self.injected(voltage, changes)) * scale, len(self._angles)
        change = step(np.concatenate([lacking.real[self._angles], lacking.imag[free]]))
        logarithm = np.zeros_like(voltage)
        logarithm.imag[self._angles], logarithm.real[free] = change[:count], change[count:]
        return voltage * np.exp(logarithm), abs(change).max(axis=0)

    def _factorise_shared(self, held: bytes) -> tuple[Array, Callable[[Array], Array]]:
        free = np.flatnonzero(~(self._circuit.slack | np.frombuffer(held, bool)))
        matrix = self._jacobian(self.typical, free, np.zeros(len(self._circuit.varied[0])))
        return free, np.linalg.inv(matrix.toarray()).dot if matrix.shape[0] <= self._dense else splu(matrix).solve

    def _jacobian(self, voltage: Complex, free: Array, changes: Complex) -> Any:
        """Of the active powers and the free buses' reactive ones, by the unknowns."""
        links, buses = self._links, np.arange(len(voltage))
        starts, ends = np.append(links.row, self._circuit.varied[0]), np.append(links.col, self._circuit.varied[1])
        injected = self.injected(voltage, changes)
        mutual = voltage[starts] * (np.append(links.data, changes) * voltage[ends]).conj()
        by_angle, by_magnitude = 1j * np.concatenate([injected, -mutual]), np.concatenate([injected, mutual])
        values = np.concatenate([by_angle.real, by_magnitude.real, by_angle.imag, by_magnitude.imag])
        places, size = np.full((2, len(buses)), -1), len(self._angles) + len(free)
        places[0, self._angles], places[1, free] = np.split(np.arange(size), [len(self._angles)])
        rows = places[[0, 0, 1, 1]][:, np.concatenate([buses, starts])].ravel()
        columns = places[[0, 1, 0, 1]][:, np.concatenate([buses, ends])].ravel()
        kept = (rows >= 0) & (columns >= 0)
        return sparse.csc_array((values[kept], (rows[kept], columns[kept])), (size, size))

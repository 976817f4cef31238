"""A circuit, and its power flow made ready for newton.py. All is in p.u., and tables have a row for each point."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from silr_rl.domains.fields import Array
from silr_rl.domains.flow.newton import Branches, Nodes, Pattern, Results, linearise, solve_points


class Circuit(NamedTuple):
    """A branch's stamp is its 2×2 matrix of admittances, from the voltages at its ends to the currents into them.

    A shunt is a branch from a node to itself, with only the first admittance.

    Attributes:
        varied: the branches for which each point has stamps of its own.
        gauges: for each, its meter, its branch, and the end at which it reads the current. A meter's come together.
        weights: by which each gauge multiplies its current.
    """

    nodes: Nodes
    ends: Array
    stamps: Array
    varied: Array
    gauges: Array
    weights: Array


class PowerFlow:
    """Its results have the nodes in an order of its own, in which `place` finds each."""

    def __init__(self, circuit: Circuit, guesses: Iterable[Array], typical_power: Array) -> None:
        """The typical state is solved from the first of the guesses that leads to a solution."""
        nodes, stamps = circuit.nodes, np.ascontiguousarray(circuit.stamps, complex)
        self.place, self._pattern = _order_nodes(len(nodes.kinds), circuit.ends)
        self._order, ends = self.place.argsort(), _indices(self.place[circuit.ends])
        self._nodes = Nodes(
            *(np.ascontiguousarray(table[self._order], kind) for table, kind in zip(nodes, "bdDd", strict=False)),
            *(_indices(self.place[table]) for table in (nodes.inputs, nodes.holders)),
        )
        cells, varied = _indices(_entries(self._pattern, ends[:, [0, 0, 1, 1]], ends[:, [0, 1, 0, 1]])), circuit.varied
        gauges = np.ascontiguousarray(circuit.gauges, np.int64)
        self._branches = Branches(ends, stamps, cells, _indices(varied), gauges, np.array(circuit.weights, float))
        self._meters, self._admittances = len({*gauges[:, 0].tolist()}), np.zeros(len(self._pattern.columns), complex)
        np.add.at(self._admittances, cells, stamps.reshape(-1, 4))

        limits, self._factors = self._nodes.q_limits.copy(), np.empty((0, 2), complex)
        self._nodes.q_limits[:] = -np.inf, np.inf  # every point begins with all generators holding their voltages
        typical = typical_power[None], nodes.set_points[None, nodes.holders], stamps[None, varied]
        for guess in guesses:
            self._typical = self.solve(*typical, guess[None]).voltage
            if np.isfinite(self._typical).all():
                break
            self._typical = guess[None, self._order]
        self._nodes.q_limits[:], self._factors = limits, np.empty((len(self._admittances), 2), complex)
        linearise(self._pattern, self._admittances, self._nodes.kinds, self._typical[0], self._factors)

    @property
    def typical(self) -> Array:
        """The voltages of the typical state."""
        return np.asarray(self._typical[0, self.place])

    def solve(self, power: Array, set_points: Array, stamps: Array, starts: Array | None = None) -> Results:
        """`stamps` are those of the varied branches. Where they are the usual ones, a start must be `typical`."""
        count, shape = len(power), (len(power), len(self._order))
        results = Results(
            np.empty(shape, complex), np.empty((count, self._meters)), np.empty(shape, complex), np.empty(count)
        )
        starts = self._typical if starts is None else starts[:, self._order]
        # Numba would compile anew for each layout of an array.
        power, set_points, stamps, starts = map(np.ascontiguousarray, (power, set_points, stamps, starts))
        network = self._pattern, self._nodes, self._branches, self._admittances, self._factors
        solve_points(*network, power, set_points, stamps, starts, results)
        return results

    def loss_curvature(self, voltage: Array) -> Array:
        """The losses are a quadratic form of the voltages. This is its second derivative, along each pair of the ways
        from the first point to the others."""
        first, _, columns = (table.astype(int) for table in self._pattern)
        admittance, ways = sparse.csr_array((self._admittances, columns, first)), voltage - voltage[0]
        half = (ways.conj() @ (admittance @ ways.T)).real
        return np.asarray(half + half.T)


def _order_nodes(size: int, pairs: Array) -> tuple[Array, Pattern]:
    """Each node's turn in an order that fills in little, and the pattern if these pairs of nodes are linked."""
    links = sparse.csc_array((np.ones(len(pairs)), tuple(pairs.T)), (size, size))
    links += links.T
    # In the factors of this matrix nothing cancels, so they have an entry wherever the power flow's may.
    dominant = sparse.csc_array(sparse.diags_array(links.sum(axis=0) + 1e-3) - links)
    factors = splu(dominant, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    filled = sparse.csr_array(abs(factors.L) + abs(factors.L.T)).sorted_indices()
    diagonal = np.flatnonzero(filled.indices == np.arange(size).repeat(np.diff(filled.indptr)))
    return factors.perm_c, Pattern(*map(_indices, (filled.indptr, diagonal, filled.indices)))


def _entries(pattern: Pattern, rows: Array, columns: Array) -> Array:
    size = len(pattern.diagonal)
    keys = np.arange(size).repeat(np.diff(pattern.first)) * size + pattern.columns
    return np.asarray(np.searchsorted(keys, rows.astype(int) * size + columns))


def _indices(places: Array) -> Array:
    """Unsigned, so that compiled code need not look for negative ones."""
    return np.ascontiguousarray(places, np.uint32)

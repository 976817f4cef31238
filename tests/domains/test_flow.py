"""The compiled power flow on random circuits, against the equations written out densely."""

import numpy as np
import pytest

from silr_rl.domains.flow.circuit import Circuit, PowerFlow
from silr_rl.domains.flow.newton import FREE, HELD, SLACK, Nodes

Q_LIMIT = 0.05


def random_circuit(rng):
    """A tree with loops, whose first three branches differ from point to point."""
    size = int(rng.integers(4, 30))
    tree = [(node, rng.integers(node)) for node in range(1, size)]
    ends = np.array(tree + [rng.choice(size, 2, replace=False) for _ in range(size // 2)])
    stamps = (1 / (rng.uniform(0.002, 0.02, (len(ends), 2)) @ [1, 1j]))[:, None, None] * [[1, -1], [-1, 1]]
    kinds = np.array([SLACK, *rng.choice([FREE, HELD], size - 1, p=[0.8, 0.2])])
    limits, holders = np.tile([-Q_LIMIT, Q_LIMIT], (size, 1)), np.flatnonzero(kinds != FREE)
    nodes, rows = Nodes(kinds, limits, np.zeros(size), np.ones(size), np.arange(size), holders), np.arange(len(ends))
    return Circuit(nodes, ends, stamps, rows[:3], np.column_stack([rows, rows, 0 * rows]), np.ones(len(ends)))


def random_points(circuit, rng, count=6):
    size, holders = len(circuit.nodes.kinds), len(circuit.nodes.holders)
    scales = np.where(np.arange(count) % 2, rng.uniform(0.5, 2, count), 1)[:, None, None, None]
    power = rng.uniform(-0.1, 0.05, (count, size, 2)) @ [1, 1j]
    return power, rng.uniform(0.998, 1.002, (count, holders)), scales * circuit.stamps[circuit.varied]


def flow_of(circuit):
    size = len(circuit.nodes.kinds)
    return PowerFlow(circuit, [np.ones(size, complex)], np.zeros(size, complex))


@pytest.mark.parametrize("seed", range(25))
def test_a_solution_meets_the_equations_and_the_reactive_limits(seed):
    circuit = random_circuit(rng := np.random.default_rng(seed))
    (kinds, *_, holders), flow, points = circuit.nodes, flow_of(circuit), random_points(circuit, rng)
    for power, set_points, varied, voltage, loading, _, losses in zip(*points, *flow.solve(*points), strict=True):
        voltage, stamps = voltage[flow.place], np.concatenate([varied, circuit.stamps[3:]])
        currents, injected = (stamps @ voltage[circuit.ends][..., None])[..., 0], np.zeros_like(voltage)
        np.add.at(injected, circuit.ends, voltage[circuit.ends] * currents.conj())
        given, held = injected - power, kinds == HELD
        assert abs(given[kinds == FREE]).max(initial=0) < 1e-6
        assert abs(given.real[held]).max(initial=0) < 1e-6
        assert abs(given.imag[held]).max(initial=0) < Q_LIMIT + 1e-6
        at_limit = held & np.isclose(abs(given.imag), Q_LIMIT, atol=1e-6)
        assert (np.isclose(abs(voltage[holders]), set_points, rtol=1e-12) | at_limit[holders]).all()
        assert abs(loading) == pytest.approx(abs(currents[:, 0]), abs=1e-9)
        assert losses == pytest.approx(injected.real.sum(), abs=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_a_point_is_solved_to_the_bit_as_it_would_be_alone_even_after_a_collapse_or_its_twin(seed):
    circuit = random_circuit(rng := np.random.default_rng(seed))
    flow, points = flow_of(circuit), [table[[0, 1, 1, 2, 2, 3, 4, 5]] for table in random_points(circuit, rng)]
    points[0][3] *= 1e4
    together = flow.solve(*points)
    assert np.isnan(together.losses).tolist() == [n == 3 for n in range(8)]
    assert np.isnan(together.loading[3]).all()
    for n in range(8):
        for table, [alone] in zip(together, flow.solve(*(table[n : n + 1] for table in points)), strict=True):
            np.testing.assert_array_equal(table[n], alone)

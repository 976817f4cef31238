"""Search in tables admits what the verifier does."""

import pytest

from silr_rl import load_suite
from silr_rl.env.rules import Env
from silr_rl.search.screening import screen


@pytest.mark.parametrize("suite", ["anm-dual", "ieee33", "feeders", "feeders-controls"])
@pytest.mark.parametrize("thorough", [False, True])
def test_the_same_calls_are_admitted_with_the_same_penalties(suite, thorough):
    admitted = refused = 0
    for here in load_suite(f"{suite}:dev").starts(8):
        verified = Env().try_every_call(here, thorough).values()
        for screened, trials in zip(screen(here, thorough), verified, strict=True):
            steps = [trial.step for trial in trials if trial.applied]
            assert [(call, recovers) for call, _, recovers, _ in screened] == [
                (s.call, s.after.recovered) for s in steps
            ]
            assert [penalty for _, penalty, *_ in screened] == pytest.approx([step.after.penalty for step in steps])
            admitted, refused = admitted + len(steps), refused + len(trials) - len(steps)
    assert min(admitted, refused) > 50

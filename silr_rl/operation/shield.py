"""The shield as a Gymnasium wrapper, for any agent of a grid or a district."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium

from silr_rl.errors import InputError
from silr_rl.operation.live import live_environment
from silr_rl.operation.operating import make_shielded
from silr_rl.policies.loading import PolicySpec
from silr_rl.policies.options import PolicyOptions
from silr_rl.policies.shielded import Decision
from silr_rl.timelines.forecasts import TRUTH
from silr_rl.timelines.ticks import situate


class _Transparent(gymnasium.Wrapper[Any, Any, Any, Any]):
    """CityLearn's agents and wrappers read attributes through a wrapper, which Gymnasium's own does not pass on."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return self.env.get_wrapper_attr(name)

    def set_wrapper_attr(self, name: str, value: Any, **options: bool) -> Any:
        return self.env.set_wrapper_attr(name, value, **options)


class Shield(_Transparent):
    """Each action is verified as one call. `info["shield"]` says what became of it.

    Args:
        env: a gym-anm environment, a `CityLearnEnv` or `silr_rl/Operation-v0`. An action is judged as its
            `ActionWrapper`s pass it on.
        gate: an action that it refuses is not applied.
        fallback, lookahead, forecast, margin, reserve: as for `operate`.
        foresight: verify on the step's true loads and generation, and not on the last measured.
        import_limit_kw, export_limit_kw: of a district's feeder; by default those of its timeline.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        gate: str = "structured",
        fallback: PolicySpec | None = None,
        *,
        lookahead: float | None = None,
        forecast: str | None = None,
        margin: float | None = None,
        reserve: float = 0.0,
        foresight: bool = False,
        import_limit_kw: float | None = None,
        export_limit_kw: float | None = None,
    ) -> None:
        super().__init__(env)
        given = {"import_limit_kw": import_limit_kw, "export_limit_kw": export_limit_kw}
        limits = {key: kw for key, kw in given.items() if kw is not None}
        self._live = live_environment(env.unwrapped, foresight, limits)
        # The agent's action takes the place of a policy's proposals, so the policy is never asked.
        ahead: dict[str, Any] = {"lookahead": lookahead, "forecast": forecast, "margin": margin}
        self._shielded = make_shielded("hold", self._live.timeline, PolicyOptions(), gate, fallback, reserve, **ahead)
        self._foresight = foresight
        if looking := self._shielded.lookahead:
            self._shielded.lookahead = replace(looking, profile=self._live.profile)
            self._foresight |= looking.forecast == TRUTH
        self._last = None
        if self._shielded.foresight:
            raise InputError("a shield cannot see far enough ahead for the fallback mpc-perfect; use mpc")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._last = None
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        lowest, layer = None, self.env
        while isinstance(layer, gymnasium.Wrapper):
            lowest, layer = layer if isinstance(layer, gymnasium.ActionWrapper) else lowest, layer.env
        if lowest is None:
            return self._shielded_step(self.env, action)
        # What a wrapper does to an action cannot be undone, so for this step the shield stands beneath it.
        beneath, lowest.env = lowest.env, _Stepping(lowest.env, self._shielded_step)
        try:
            return self.env.step(action)
        finally:
            lowest.env = beneath

    def _shielded_step(self, env: gymnasium.Env[Any, Any], action: Any) -> Any:
        live, shielded = self._live, self._shielded
        applied, verdict, reason = action, None, "There is nothing to control."
        if not getattr(env.unwrapped, "terminated", False) and (moment := live.moment(self._last)):
            [here] = situate([live.timeline], ["shielded"], [moment])
            [made] = shielded.env.step([here], [live.call(action)])
            proposed = Decision(here) if shielded.takes_over(here) else Decision(made.next, [made])
            [decision] = shielded.back_up([here], [proposed])
            [made], self._last = decision.proposals or [made], decision.end.state.state
            verdict, reason = made.step.verdict.value, decision.foreseen or made.step.reason
            if decision.intervened or not made.applied:
                applied = live.action(self._last, action)
        *outcome, info = env.step(applied)
        found = {"verdict": verdict, "reason": reason, "foresight": self._foresight}
        return (*outcome, {**info, "shield": {**found, "intervention": applied is not action, "action": applied}})


class _Stepping(_Transparent):
    def __init__(self, env: gymnasium.Env[Any, Any], step: Callable[[Any, Any], Any]) -> None:
        super().__init__(env)
        self._step = step

    def step(self, action: Any) -> Any:
        return self._step(self.env, action)

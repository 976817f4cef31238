"""Train LLM tool agents with GRPO on simulator-verified rewards.

The names in `__all__` here, in `answers` and in `plans` are the public API; docs/api.md describes them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from silr_rl.analysis.audit import audit_rewards
    from silr_rl.analysis.domain_checks import check_domain
    from silr_rl.analysis.fidelity import measure_fidelity
    from silr_rl.analysis.gates import stress_gates
    from silr_rl.analysis.regimes import run_regimes
    from silr_rl.cli import main
    from silr_rl.compare.comparison import compare_runs
    from silr_rl.compare.experiment import compare_rewards
    from silr_rl.domains.protocol import Domain, Shorthand
    from silr_rl.domains.suites import load_suite
    from silr_rl.errors import InputError
    from silr_rl.eval.evaluation import evaluate
    from silr_rl.records import read_steps
    from silr_rl.report.page import write_report
    from silr_rl.rewards.callback import build_dataset, reward_func
    from silr_rl.rewards.lookup import get_reward
    from silr_rl.train.config import load_config
    from silr_rl.train.dry_run import dry_run
    from silr_rl.train.export import export_model
    from silr_rl.train.run import run_training
    from silr_rl.verifier import Call, InvalidCall, Verdict, VerifiedStep, ViolationState, measure

# Imported on first use, so that `silr --help` answers at once.
_HOMES = {
    "Call": "verifier",
    "Domain": "domains.protocol",
    "InputError": "errors",
    "InvalidCall": "verifier",
    "Shorthand": "domains.protocol",
    "Verdict": "verifier",
    "VerifiedStep": "verifier",
    "ViolationState": "verifier",
    "audit_rewards": "analysis.audit",
    "build_dataset": "rewards.callback",
    "check_domain": "analysis.domain_checks",
    "compare_rewards": "compare.experiment",
    "compare_runs": "compare.comparison",
    "dry_run": "train.dry_run",
    "evaluate": "eval.evaluation",
    "export_model": "train.export",
    "get_reward": "rewards.lookup",
    "load_config": "train.config",
    "load_suite": "domains.suites",
    "main": "cli",
    "measure": "verifier",
    "measure_fidelity": "analysis.fidelity",
    "read_steps": "records",
    "reward_func": "rewards.callback",
    "run_regimes": "analysis.regimes",
    "run_training": "train.run",
    "stress_gates": "analysis.gates",
    "write_report": "report.page",
}

__all__ = [
    "Call",
    "Domain",
    "InputError",
    "InvalidCall",
    "Shorthand",
    "Verdict",
    "VerifiedStep",
    "ViolationState",
    "audit_rewards",
    "build_dataset",
    "check_domain",
    "compare_rewards",
    "compare_runs",
    "dry_run",
    "evaluate",
    "export_model",
    "get_reward",
    "load_config",
    "load_suite",
    "main",
    "measure",
    "measure_fidelity",
    "read_steps",
    "reward_func",
    "run_regimes",
    "run_training",
    "stress_gates",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'silr_rl' has no attribute {name!r}")
    return getattr(import_module(f"silr_rl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""The keys that readers of each stored record rely on."""

from typing import Any

from typing_extensions import TypedDict  # pydantic takes the standard one from Python 3.12 on

# Digests of users' files and code, by their role.
Files = dict[str, str]


class Versioned(TypedDict):
    format: int


class DataDigest(TypedDict):
    name: str
    sha256: str


class Versions(Versioned):
    """versions.json: what the names in a run's configuration stood for."""

    python: str
    packages: dict[str, str]
    model_revision: str | None
    suites: dict[str, DataDigest]
    files: Files
    device: str
    dtype: str
    processes: int
    cpus: int | None


class RunSummary(Versioned):
    """summary.json. Each policy's results under `ungated` are the task's own, with `outcomes` among them."""

    run: str
    model: str
    task: str
    reward: str
    seed: int
    train_suite: str
    eval_suite: str
    held_out: bool
    steps: int
    warnings: list[str]
    ungated: dict[str, dict[str, Any]]
    trained_minus: dict[str, dict[str, Any]]


class CheckpointState(Versioned):
    """silr_state.json. The task keeps further keys in it."""

    steps: int
    log_sizes: dict[str, int]
    sha256: dict[str, str | None]  # null for a file that is known to be damaged


class PolicySettings(Versioned):
    """silr_policy.json: how to prompt a model whose folder is shared alone."""

    prompt: str
    thinking: bool | None
    task: str
    calls_per_tick: int
    joint: bool
    constrained: bool
    dtype: str
    grpo: dict[str, Any]


class StoredCall(TypedDict):
    name: str
    arguments: dict[str, Any]


class NetworkSettings(Versioned):
    """silr_network.json: a numeric policy's inputs, layers and outputs."""

    features: list[str]
    hidden: list[int]
    calls: dict[str, list[StoredCall]]
    sparse: bool


class EvaluationSettings(Versioned):
    """eval_config.json. `scenarios` is their digest, and the policy's own settings stand beside these."""

    policy: str
    suite: str
    scenarios: str
    files: Files


class EvaluationSummary(Versioned):
    """An evaluation's summary.json, by scenario; docs/evaluation.md has its figures."""

    policy: str
    suite: str
    outcomes: dict[str, str]
    unanswered: dict[str, str]

"""The keys that readers of each stored record rely on. One that is not required is missing from some stored ones."""

from typing import Any, NotRequired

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
    files: NotRequired[Files]
    device: str
    dtype: str
    processes: int
    cpus: int | None


class RunSummary(Versioned):
    """summary.json. Each policy's results under `ungated` are the task's own, with `outcomes` among them."""

    run: str
    model: str
    task: NotRequired[str]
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
    sha256: NotRequired[dict[str, str]]


class PolicySettings(Versioned):
    """silr_policy.json: how to prompt a model whose folder is shared alone."""

    prompt: str
    thinking: bool | None
    joint: NotRequired[bool]
    constrained: NotRequired[bool]
    dtype: NotRequired[str]
    grpo: dict[str, Any]


class StoredCall(TypedDict):
    name: str
    arguments: dict[str, Any]


class NetworkSettings(Versioned):
    """silr_network.json: a numeric policy's inputs, layers and outputs."""

    features: list[str]
    hidden: list[int]
    calls: dict[str, list[StoredCall]]


class EvaluationSettings(Versioned):
    """eval_config.json. `scenarios` is their digest, and the policy's own settings stand beside these."""

    policy: str
    suite: str
    scenarios: str
    files: NotRequired[Files]


class EvaluationSummary(Versioned):
    """An evaluation's summary.json, by scenario; docs/evaluation.md has its figures."""

    policy: str
    suite: str
    outcomes: dict[str, str]
    unanswered: dict[str, str]


class StoredAnswers(Versioned):
    """The texts of a block's finished episodes, and of those that an endpoint cut off, by scenario."""

    answers: dict[str, list[str]]
    cut_off: NotRequired[dict[str, list[str]]]

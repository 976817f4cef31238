import gc
import os
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from silr_rl import compare_rewards, load_config, main
from silr_rl.runtime.collector import collect_seldom
from silr_rl.runtime.trust import remember
from tests.serving import KEY, serving
from tests.support import ROOT, no_warm_start

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
collect_seldom()

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    """Whichever test first asks for the trained runs waits for them.

    Files that are mostly slow go first, so that no worker is left alone with one at the end.
    """
    for item in items:
        if "comparison" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
    counts = Counter(item.path for item in items)
    slow = Counter(item.path for item in items if item.get_closest_marker("slow"))
    items.sort(key=lambda item: -slow[item.path] / counts[item.path])


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Baselines are kept for the tests of all workers, and not in the developer's home folder."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SILR_CACHE", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"))
        yield


@pytest.fixture(scope="session", autouse=True)
def own_consents(tmp_path_factory):
    """The code that tests name is not remembered in the developer's home folder. The example is their own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        remember(str((ROOT / "rewards" / "custom_domain.py").resolve()))
        yield


@pytest.fixture(scope="module", autouse=True)
def short_collections():
    """A run collects garbage three times, which takes a second if it must look through all of PyTorch's objects."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from tests.tiny import save_model

    return save_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def quick(tiny_model):
    """Overrides for a run of a few seconds."""
    return {
        "model": tiny_model,
        "dtype": "float32",
        "warm_start.steps": 40,
        "warm_start.learning_rate": 1e-2,
        "grpo.max_steps": 6,
        "grpo.num_generations": 8,
        "grpo.per_device_train_batch_size": 24,
        "grpo.save_steps": 3,
        "lora.target_modules": "all-linear",
        "suite": "paper24",
        "refusal_slope": 0,  # so that rewards can be worked out by hand
        "eval.limit": 3,
    }


@pytest.fixture(scope="session")
def comparison(quick, tmp_path_factory):
    """Two arms with two seeds each. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("comparison")
    compare_rewards(load_config(overrides=quick), ["geometric", "count"], seeds=2, out=folder)
    return folder


@pytest.fixture(scope="session")
def finished_run(comparison):
    return comparison / "geometric-seed0"


@pytest.fixture(scope="session")
def warmed(quick, finished_run):
    """`quick`, with its warm start already made."""
    return {**no_warm_start(quick), "warm_start.adapter": finished_run / "warm"}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("silr_rl.models.endpoint.FIRST_PAUSE", 0.01)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serving() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


@pytest.fixture
def silr(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=captured.out, err=captured.err)

    return run

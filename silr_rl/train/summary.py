"""The ungated evaluation that ends a run."""

from typing import Any

from silr_rl.agent.episodes import Outcome
from silr_rl.domains.suites import Suite
from silr_rl.eval.evaluation import Evaluation, Protocol, evaluate_loaded
from silr_rl.eval.policies import PolicyOptions, load_model_policy, load_policy
from silr_rl.eval.statistics import paired_comparison
from silr_rl.files import json_lines, write_bytes, write_text
from silr_rl.processes import Processes
from silr_rl.progress import log
from silr_rl.runs import RunFolder, read_record
from silr_rl.train.config import TrainConfig


def evaluate_run(
    run: RunFolder, config: TrainConfig, suite: Suite, processes: Processes, sibling: RunFolder | None = None
) -> dict[str, Any]:
    """Adapters are read back from the folder, so that the figures are those of the saved files.

    A `sibling` is a finished run with the same model, warm start and scenarios. What depends on those alone is copied.
    """
    models = {"base": config.model, "warm": str(run.warm), "trained": str(run.adapter)}
    options, protocol = PolicyOptions(seed=config.seed), Protocol(limit=config.eval.limit, seed=config.seed)

    def evaluate_one(name: str) -> Evaluation:
        if name in models:
            policy, details = load_model_policy(models[name], config.record(), suite.domain, options)
        else:
            policy, details = load_policy(name, suite, options)
        details = {"policy": models.get(name, name), **details}
        return evaluate_loaded(policy, details, suite, protocol, run.answers / name, processes)

    ungated: dict[str, Any] = {}
    for name in (*models, "blind", "random", "planner"):
        if sibling and name in ("base", "warm", "blind"):
            write_bytes(run.traces(name), sibling.traces(name).read_bytes())
            known = read_record(sibling.summary)["ungated"][name]
            ungated[name] = {**known, "policy": models.get(name, name), "seed": config.seed}
            continue
        log.info("Evaluating %s on %s, ungated", name, suite.name)
        evaluation = evaluate_one(name)
        if processes.rank == 0:
            write_text(run.traces(name), json_lines(evaluation.traces()))
        ungated[name] = evaluation.summary
    recovered = {
        name: {scenario: outcome == Outcome.RECOVERED for scenario, outcome in summary["outcomes"].items()}
        for name, summary in ungated.items()
    }
    trained = recovered.pop("trained")
    return {"ungated": ungated, "trained_minus": {name: paired_comparison(trained, o) for name, o in recovered.items()}}

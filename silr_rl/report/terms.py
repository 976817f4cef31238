"""What the page's words mean. It explains each under the first text, table or figure that uses it."""

import re

from silr_rl.report.blocks import Figure, Table

# Found in titles, headings and notes, in the singular or the plural.
_TERMS = {
    "arm": "a reward, or other settings, under comparison. In training, each arm gets one run for each seed.",
    "seed": "the number that fixes a run's random draws. Runs that differ only in seed show how much is luck.",
    "scenario": "one moment of the simulated system with some limit violated. An episode is one attempt at it.",
    "tick": "one time step of the simulated system.",
    "policy": "whatever chooses the actions or answers: a model, a baseline or a controller.",
    "recovery": "ending an episode with no limit violated. As a figure, the share of episodes that do.",
    "held out": "said of test cases that training never saw. Only those show how a policy does on new ones.",
    "dev split": "the scenarios that are set aside for tuning, and not for a final figure.",
    "stall guard": "a penalty in training for a safe call that changes next to nothing, so that idling does not pay.",
    "refusal slope": "how much more training penalises an unsafe call for ending further from the limits.",
    "credit": "whether training judges a call by its own reward (step) or by rewards of its whole episode.",
    "rank by cost": "whether training pays a cheap recovery more than a dear one.",
    "joint": "one proposal may set several devices at once.",
    "constrained": "the model can write only the calls that the domain lists.",
    "ungated": "every valid call is applied, even an unsafe one, so the figures show what the policy does alone.",
    "gate none": "no call is checked before it is applied, so even an unsafe one is.",
    "gated": "each call is tried in the simulator first. An unsafe one is refused, and the policy may try again.",
    "structured gate": "the check that refuses a call if it violates a new limit or makes a violation clearly worse.",
    "invariant": "the bound that the structured gate keeps: nothing new is violated, and nothing grows much worse.",
    "orders broken": "the episodes that broke an operator's order, such as a lock-out. None of them is a recovery.",
    "severity": "how far a quantity lies beyond its limit.",
    "scripted proposer": "a program that tests a gate, by proposing honest calls or ones that try to slip past it.",
    "shield": "a check that refuses unsafe calls, with a fallback policy that acts when no call passes.",
    "foresight": "knowing a tick's loads and generation before acting.",
    "baseline": "a policy that is shown for reference, and was not trained with a reward under study.",
    "95% interval": "the range in which the true value plausibly lies, given so few samples. It stands in brackets.",
    "unsafe step": "a call that was applied although it violated a new limit or made a violation clearly worse.",
    "invalid call": "a text that is no valid tool call.",
    "p": "the chance of a difference at least this large if there were truly none. Below 0.05 counts as a finding.",
    "Holm's p": "p, raised to allow for testing several pairs at once.",
    "McNemar": "the test that sets the cases which only one policy won (wins) against the reverse (losses).",
    "GRPO step": "one update in training, which samples a group of attempts and moves towards the better-rewarded.",
    "PASS": "the verdict on a call that leaves no limit violated.",
    "FAIL": "the verdict on an unsafe call.",
    "share of stalls": "the share of calls that are safe, but change next to nothing.",
    "tied group": "a group of attempts that all earn the same reward, and so teach nothing.",
    "entropy": "how varied the policy's choices are. Near 0, it has stopped exploring.",
    "advantage": "how much better a call scores than the others sampled with it. Training learns from this.",
    "one-step value": "how much a call lowers the simulator's own penalty for violations.",
    "Spearman": "the rank correlation of advantage and value; 1 means that the reward orders calls perfectly.",
    "tie rate": "the share of pairs of calls that differ in value, but earn the same reward.",
    "inversion rate": "the share of pairs of calls that the reward puts the wrong way round.",
    "regret": "the best call's value, less that of the best-rewarded calls.",
}
_POLICIES = {
    "trained": "the policy that this run trained.",
    "base": "the model before any training.",
    "untrained": "the network before any training.",
    "warm": "the model after it was taught the syntax of a call, from which training by reward starts.",
    "blind": "makes the same fixed calls, whatever the state.",
    "random": "makes random legal calls.",
    "hold": "does nothing.",
    "first": "always takes the briefing's first move.",
    "thrifty": "weighs the briefing's words by a fixed score.",
    "rule": "a fixed controller of the kind that an engineer writes.",
    "opf": "an optimiser that seeks the cheapest safe set-points, with the simulator's own model.",
    "planner": "searches the simulator for a path to recovery. It is a ceiling, since a model cannot search.",
}
_REWARDS = {
    "geometric": "the reward that pays for the share of each kind of violation that a call removes.",
    "geometric_potential": "like `geometric`, but measured from the episode's start, so slow repairs earn no more.",
    "count": "the reward that pays for the share of violations that a call clears, whatever their size.",
    "count_drift": "like `count`, with a charge for making a violation worse.",
    "scalar": "the reward that pays for the fall in the sum of all violations, whatever their units.",
    "verdict": "the reward that pays all safe calls alike, unless they recover.",
    "binary": "the reward that tells only safe calls from the rest.",
    "upkeep": "the reward that charges each tick for its violations and its cost.",
}
_CAUSES = {
    "looped": "the episode came back to an earlier state.",
    "invalid call": _TERMS["invalid call"],
    "stalled": "a safe call changed next to nothing, or was refused.",
    "wrong device": "an unsafe call set a device that could not have helped.",
    "overshot": "an unsafe call went past a set-point that would have helped.",
    "wrong direction": "an unsafe call moved away from the set-points that would have helped.",
    "out of context": "the conversation grew longer than the model can read.",
    "other": "no single call is to blame, as when the steps ran out.",
}
# Found in a table's first column, by that column's heading.
_NAMES = {"policy": _REWARDS | _POLICIES, "arm": _REWARDS, "cause": _CAUSES}


def terms_in(block: str | Table | Figure) -> dict[str, str]:
    named = {}
    if isinstance(block, Table):
        text = " | ".join([block.title, *(column.name for column in block.columns), block.note])
        meanings = _NAMES.get(block.columns[0].name, {})
        names = (re.sub(r" \S+=.*", "", str(row[0])) for row in block.rows)  # an arm's name goes on with its settings
        named = {name: meanings[name] for name in names if name in meanings}
    else:
        text = block if isinstance(block, str) else " | ".join([block.title, *block.panels, block.note])
    # Capitals tell the verdicts from plain words.
    used = (term for term in _TERMS if re.search(rf"\b{term}s?\b", text, 0 if term.isupper() else re.IGNORECASE))
    return {term: _TERMS[term] for term in used} | named

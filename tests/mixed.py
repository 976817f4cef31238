"""Scenarios on three small networks: gym-anm's six buses, a feeder from a file, and a user's simulator."""

from tests.feeders import chain, save
from tests.support import ROOT, WINDY, write_lines

SERVICES = f"{ROOT / 'rewards' / 'custom_domain.py'}:Services"


def windy(count, **fields):
    return [{**WINDY, "id": f"w{n}", "potential_mw": {"2": 30, "4": 40 + n}, **fields} for n in range(count)]


def busy(count, grid_file, **fields):
    grid = {"domain": f"anm:{save(grid_file, chain())}", "load_mw": {"1": -3}, "soc_mwh": {"3": 2}}
    return [{**grid, "id": f"b{n}", "potential_mw": {"2": 3 + n}, **fields} for n in range(count)]


def crowded(count, **fields):
    """`scale(web,3)` recovers each, and no smaller number does."""
    host = {"domain": SERVICES, "replicas": {"web": 1, "api": 1, "search": 1}, "memory_gb": 10}
    return [
        {**host, "id": f"c{n}", "requests": {"web": 200 + n, "api": 1, "search": 1}, **fields} for n in range(count)
    ]


def three_networks(folder):
    return write_lines(folder / "three.jsonl", [*windy(4), *busy(2, folder / "feeder.json"), *crowded(3)])


def spelling_model(folder):
    """A tiny model that can write any network's calls, letter by letter."""
    from tests.tiny import make_model, make_templated_tokenizer  # torch is slow to import

    tokenizer = make_templated_tokenizer("qwen2_5")
    make_model(vocab_size=len(tokenizer), hidden_size=32, max_position_embeddings=8192).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)

"""What a run trains for. The trainer, the folder, resuming and comparing are the same for every task."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from silr_rl.files import write_bytes
from silr_rl.processes import Processes
from silr_rl.runs import RunFolder, read_record

if TYPE_CHECKING:
    from silr_rl.train.recorder import Recorder


class Source(NamedTuple):
    """The scenarios or questions of one role. `size` is how many are used."""

    name: str
    sha256: str
    size: int


class Prompting(NamedTuple):
    rows: list[dict[str, Any]]
    encode: Callable[[Sequence[Any]], list[list[int]]]
    style: str
    template_options: Mapping[str, Any]


class Feed(NamedTuple):
    """`options` are further arguments of the trainer, and `teach` is the warm start."""

    reward_func: Callable[..., list[float]]
    recorder: "Recorder"
    options: Mapping[str, Any]
    teach: Callable[[], None]


class Task(Protocol):
    """Making one checks the data and the reward, quickly and without torch."""

    training: Source
    evaluation: Source
    held_out: bool
    reward_name: str

    def prompting(self, model: Any, tokenizer: Any, args: Any) -> Prompting: ...

    def feed(self, run: RunFolder, model: Any, tokenizer: Any, args: Any) -> Feed:
        """Comes after `prompting`."""
        ...

    def evaluate(self, run: RunFolder, processes: Processes, sibling: RunFolder | None) -> dict[str, Any]:
        """Each policy's results by name, `trained` among them.

        A `sibling` is a finished run with the same model, warm start and data. What depends on those alone is copied.
        """
        ...


def from_sibling(run: RunFolder, sibling: RunFolder, policy: str) -> dict[str, Any]:
    write_bytes(run.traces(policy), sibling.traces(policy).read_bytes())
    return dict(read_record(sibling.summary)["ungated"][policy])

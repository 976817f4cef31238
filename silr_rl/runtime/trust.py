"""A run's folder may come from a stranger, so the code that it names runs only with the user's leave."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from silr_rl.errors import InputError

FLAG = "--trust-code"

T = TypeVar("T")
_TRUSTED = ContextVar("trusted", default=False)
_OPENED = ContextVar[tuple[Path, bool] | None]("opened", default=None)


class Untrusted(InputError):
    pass


def trust_code() -> AbstractContextManager[None]:
    """Inside this `with` block, opening a run may run the Python code and the remote model code that it names."""
    return _set(_TRUSTED, True)


def is_trusted() -> bool:
    return _TRUSTED.get()


def opening(run: Path, *, resuming: bool = False) -> AbstractContextManager[None]:
    """Code imported inside is named by the run. To resume is to ask for that, unless it came in the run's folder."""
    return _set(_OPENED, (run, resuming))


def check_import(source: str) -> None:
    if opened := _OPENED.get():
        run, resuming = opened
        place = Path(source if source.endswith(".py") else source.replace(".", "/")).expanduser().resolve()
        if not resuming or (
            place.is_relative_to(run.resolve()) and (place.exists() or place.with_suffix(".py").exists())
        ):
            _require_trust(run, f"the Python code in {source}")


def check_model_options(run: Path, settings: Mapping[str, Any]) -> None:
    """Refuse the arguments of `from_pretrained` that fetch code or unpickle."""
    grpo = settings.get("grpo") or {}
    for key, value in (*grpo.items(), *(grpo.get("model_init_kwargs") or {}).items()):
        fetches = value and key in ("trust_remote_code", "use_kernels", "kernel_config")
        kernel = key.endswith("_implementation") and "/" in str(value)
        if fetches or kernel or (key == "weights_only" and not value):
            _require_trust(run, f"code that comes with its model ({key})")


def _require_trust(run: Path, code: str) -> None:
    if not is_trusted():
        raise Untrusted(
            f"{run} asks to run {code}; if you trust it, add {FLAG}, or in Python use `with silr_rl.trust_code():`"
        )


@contextmanager
def _set(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)

"""Claiming the place of long work, so that it has one writer and is never written over."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock, Timeout

from silr_rl.errors import InputError
from silr_rl.store.writing import require_new_folder

LOCK = ".lock"


@dataclass(frozen=True)
class InFolder:
    """A name in a folder's class, which reads as a path in each such folder."""

    name: str

    def __get__(self, folder: Any, _: type) -> Path:
        return Path(folder.path, self.name)


@dataclass(frozen=True)
class Folder(ABC):
    """The folder of a run, an evaluation, an operation or a comparison."""

    path: Path
    holds: ClassVar[str]

    @abstractmethod
    def has_begun(self) -> bool:
        """Whether it holds work to resume. The caller then compares the stored settings and digests with its own."""

    def leftovers(self, resume: bool) -> Collection[str]:
        """The files that a failed start may have left, and that may be replaced."""
        return ()

    def check(self, resume: bool) -> None:
        """New work needs an empty place, and work that has begun is only resumed."""
        if not self.has_begun():
            require_new_folder(self.path, self.leftovers(resume))
        elif not resume:
            raise InputError(f"{self.path} already holds {self.holds}; choose another folder, or add --resume")

    @contextmanager
    def claimed(self, resume: bool, *, writes: bool = True) -> Iterator[None]:
        """Of the processes that share the work, only the one that `writes` takes the lock."""
        self.check(resume)
        with locked_folder(self.path) if writes else nullcontext():
            self.check(resume)  # again, now that no other work can take the folder
            yield


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """One writer for a folder, which is removed again if it is new and stays empty."""
    _refuse_links(folder)
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    with _locked(folder, folder / LOCK):
        try:
            yield
        finally:
            with suppress(OSError):
                if [path.name for path in folder.iterdir()] == [LOCK]:
                    (folder / LOCK).unlink()
                    for path in made:
                        path.rmdir()


@contextmanager
def locked_file(path: Path) -> Iterator[None]:
    """One writer for a file."""
    with _locked(path, lock := path.with_name(path.name + LOCK)):
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)


@contextmanager
def _locked(place: Path, lock: Path) -> Iterator[None]:
    """A dead process holds no lock."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock, blocking=False).acquire()
    except Timeout:
        raise InputError(f"{place} is in use by another process; wait for it, or choose another name") from None
    with held:
        yield


def _refuse_links(folder: Path) -> None:
    """Logs are appended to and libraries write in place, so a link would let the folder's maker aim those writes."""
    for path in folder.rglob("*"):
        # Weights & Biases links to its own cache, and replaces those links rather than write through them.
        linked = path.is_symlink() and "wandb" not in path.relative_to(folder).parts[:-1]
        if linked and not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
            raise InputError(f"{path} is a symbolic link that leads out of the folder; replace it with a copy")

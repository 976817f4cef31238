"""BM25 over a question's evidence, or over a corpus for questions that have none."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from silr_rl.answers.extraction import split_marked
from silr_rl.answers.pools import Question, read_pool
from silr_rl.answers.wording import plain
from silr_rl.errors import InputError
from silr_rl.store.reading import read_text

TOP_K = 5


class Index:
    """Each distinct passage is one source."""

    def __init__(self, passages: Iterable[str]) -> None:
        import bm25s  # slow to import

        self.passages = [passage for passage in dict.fromkeys(map(plain, passages)) if _terms(passage)]
        self._bm25 = bm25s.BM25()
        if self.passages:
            self._bm25.index([_terms(passage) for passage in self.passages], show_progress=False)

    def search(self, text: str) -> list[str]:
        """The best passages, among those that share a term with the text."""
        if not (self.passages and (terms := _terms(text))):
            return []
        scores = self._bm25.get_scores(terms)
        return [self.passages[index] for index in np.argsort(-scores, kind="stable")[:TOP_K] if scores[index] > 0]


def read_corpus(path: str | Path) -> list[str]:
    """A `.txt` file has a passage a line. Any other holds questions."""
    path = Path(path).expanduser()
    passages = read_text(path).split("\n") if path.suffix.lower() == ".txt" else passages_of(read_pool(path))
    if not any(passage.strip() for passage in passages):
        raise InputError(f"{path}: holds no passage and no worked solution")
    return passages


def passages_of(questions: Sequence[Question]) -> list[str]:
    solutions = [split_marked(question.solution)[0] for question in questions if question.solution]
    return solutions + [passage for question in questions for passage in question.evidence]


def is_grounded(step: str, question: str, passages: Iterable[str]) -> bool:
    """Whether the step takes a term from the passages that the question lacks."""
    new = set(_terms(step)).difference(_terms(question))
    return any(not new.isdisjoint(_terms(passage)) for passage in passages)


def _terms(text: str) -> list[str]:
    from bm25s.stopwords import STOPWORDS_EN

    return [word for word in re.findall(r"\w+", text.lower()) if word not in STOPWORDS_EN]

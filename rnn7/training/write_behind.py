"""A journal that writes while training goes on.

One thread does each entry in its turn, and nothing after one that failed. So a kill leaves the
files as the plain journal would have left them a moment earlier.
"""

import contextvars
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from typing import Any

import jax

from rnn7.storage.run_folder import Record
from rnn7.training.logger import Logger
from rnn7.training.problem import Tree
from rnn7.training.progress import Progress
from rnn7.training.step import State


class WriteBehind(Logger):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._thread = ThreadPoolExecutor(1)
        self._newest: Future[None] | None = None
        self._abandoned = False

    def line(self, progress: Progress, line: Record) -> None:
        self._later(partial(super().line, _copy(progress), line))

    def keep(self, progress: Progress, params: Tree) -> None:
        self._later(partial(super().keep, _copy(progress), params))

    def validation(self, progress: Progress, params: Tree, is_best: bool, line: Record) -> None:
        self._later(partial(super().validation, _copy(progress), params, is_best, line))

    def epoch(self, progress: Progress, params: Tree, is_best: bool) -> None:
        self._later(partial(super().epoch, _copy(progress), params, is_best))

    def save(self, state: State, progress: Progress) -> None:
        self.flush()  # so that states cannot pile up in memory
        self._later(partial(super().save, state, _copy(progress)))

    def flush(self) -> None:
        if self._newest:
            self._newest.result()

    def fail(self, progress: Progress, error: BaseException) -> None:
        self._abandoned = isinstance(error, KeyboardInterrupt)  # a second Ctrl-C
        wait([self._newest] if self._newest else [])
        super().fail(progress, error)

    def _later(self, entry: Callable[[], None]) -> None:
        def in_turn(before: Future[None] | None) -> None:
            if before:
                before.result()
            if self._abandoned:
                return
            with jax.enable_x64(False):  # for the sample, whatever the caller's program has set
                entry()

        if self._newest and self._newest.done():
            self.flush()
        self._newest = self._thread.submit(contextvars.copy_context().run, in_turn, self._newest)


def _copy(progress: Progress) -> Progress:
    return replace(progress, history=list(progress.history), window=replace(progress.window))

"""Decodes concurrent requests side by side, a chunk at a time, on one thread."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from inference.generating import GeneratingModel
from inference.generation import kind_of, side_by_side
from inference.model import Model
from inference.predicting import PredictingModel
from models.settings import Decoding

COLUMNS = 16  # a batch has one column or so many, which keeps compiling rare
MOST_BATCHES = 8  # that take turns, so that a long text holds up no short one
FEWEST_STEPS = 64
LONG_PROMPT = 2048  # characters; a longer one goes alone, for all columns are padded to the longest


class Draft(NamedTuple):
    text: str  # all of it so far, without the prompt
    tokens: int
    finish: str | None  # "stop" or "length", at the end


@dataclass(eq=False)
class Job:
    prompt: str
    decoding: Decoding
    turn: int
    most_tokens: int
    wanted: bool = True  # until it is finished, or its client has left
    updates: asyncio.Queue[Draft | Exception] = field(default_factory=asyncio.Queue)

    def kind(self) -> object:
        """Jobs of one kind can share a batch."""
        return self if len(self.prompt) > LONG_PROMPT else kind_of(self.decoding)

    async def follow(self) -> AsyncIterator[Draft]:
        while self.wanted or not self.updates.empty():
            if isinstance(update := await self.updates.get(), Exception):
                raise update
            yield update


Updates = list[tuple[Job, Draft]]


class Batcher:
    """All but `_decode` and `_label` runs in the event loop, so nothing needs a lock."""

    def __init__(self, model: Model) -> None:
        self.model, self.thread = model, ThreadPoolExecutor(1)
        self.waiting: list[Job] = []
        self._labels: list[tuple[str, asyncio.Future[np.ndarray]]] = []
        self._batches: deque[tuple[list[Job], Iterator[Updates]]] = deque()
        self._arrived = asyncio.Event()

    def __len__(self) -> int:
        return len(self.waiting) + len(self._labels)

    def submit(self, job: Job) -> None:
        self.waiting.append(job)
        self._arrived.set()

    def log_probs(self, text: str) -> asyncio.Future[np.ndarray]:
        """Of a classifier's labels."""
        self._labels.append((text, future := asyncio.get_running_loop().create_future()))
        self._arrived.set()
        return future

    async def run(self) -> None:
        while True:
            await self._arrived.wait()
            self._arrived.clear()
            while self._labels:
                await self._label_some()
            while self._admit():
                await self._advance(*self._batches.popleft())

    def warm_up(self, decoding: Decoding) -> None:
        """Compiles what the default settings need."""
        for count in (1, COLUMNS):
            if isinstance(self.model, GeneratingModel):
                next(self._decode([Job("a", decoding, 0, 1)] * count))
            else:
                self._label(["a"] * count)

    def _admit(self) -> bool:
        """Makes a batch of the oldest job and its like, and says whether there is any work."""
        self.waiting = [job for job in self.waiting if job.wanted]
        if self.waiting and len(self._batches) < MOST_BATCHES:
            kind = self.waiting[0].kind()
            jobs = [job for job in self.waiting if job.kind() == kind][:COLUMNS]
            self.waiting = [job for job in self.waiting if job not in jobs]
            self._batches.append((jobs, self._decode(jobs)))
        return bool(self._batches)

    async def _advance(self, jobs: list[Job], batch: Iterator[Updates]) -> None:
        if not any(job.wanted for job in jobs):
            return
        try:
            updates = await asyncio.wrap_future(self.thread.submit(next, batch))
        except Exception as error:
            for job in jobs:
                job.updates.put_nowait(error)
            return
        for job, draft in updates:
            job.updates.put_nowait(draft)
            job.wanted &= not draft.finish
        self._batches.append((jobs, batch))

    async def _label_some(self) -> None:
        wanted = [each for each in self._labels if not each[1].cancelled()]
        some, self._labels = wanted[:COLUMNS], wanted[COLUMNS:]
        work = asyncio.wrap_future(self.thread.submit(self._label, [text for text, _ in some]))
        await asyncio.wait([work])
        for index, (_, future) in enumerate(some):
            if not future.cancelled():
                error = work.exception()
                future.set_exception(error) if error else future.set_result(work.result()[index])

    def _label(self, texts: list[str]) -> list[np.ndarray]:
        """A long text goes alone."""
        model = cast(PredictingModel, self.model)
        short = iter(model.outputs([each for each in texts if len(each) <= LONG_PROMPT]))
        return [next(short) if len(it) <= LONG_PROMPT else model.outputs([it])[0] for it in texts]

    def _decode(self, jobs: list[Job]) -> Iterator[Updates]:
        model = cast(GeneratingModel, self.model)
        prompts = [model.task.prompt_grid(model.config, job.prompt) for job in jobs]
        spare = prompts[-1:] * (COLUMNS - len(prompts) if len(prompts) > 1 else 0)
        grid = side_by_side(prompts + spare, max(FEWEST_STEPS, *map(len, prompts)))
        draws = [model.generator(job.decoding).draw_for(job.turn) for job in jobs]
        draws += draws[-1:] * (grid.shape[1] - len(jobs))
        generator = model.generator(jobs[0].decoding)
        for outputs in generator.growing(model.params, grid, draws):
            updates = []
            for job, prompt, (output, *_) in zip(jobs, prompts, outputs, strict=False):
                if job.wanted:
                    ids = generator.with_copies(model.params, prompt, output.ids[: job.most_tokens])
                    full = len(output.ids) >= min(job.most_tokens, job.decoding.length)
                    whole = output.ended and len(ids) == len(output.ids)
                    finish = "stop" if whole else "length" if full else None
                    text = model.task.continuation(model.config, job.prompt, ids)
                    updates.append((job, Draft(text, len(ids), finish)))
            yield updates

"""Works on concurrent requests side by side, a chunk at a time, so that their clients take turns.

A client has one batch at a time, and so one thread at most. A chunk that cannot be cut short, such
as a long prompt or a compile, then leaves the other thread to everyone else.
"""

import asyncio
import bisect
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from rnn7.data.sequences import power_of_two
from rnn7.inference.generating import GeneratingModel
from rnn7.inference.generation import Output, compiled_settings, side_by_side
from rnn7.inference.model import Model
from rnn7.models.settings import Decoding

THREADS = 2
COLUMNS = 16  # a batch has one column or so many, which keeps compiling rare
MOST_BATCHES = 64  # that take turns
FEWEST_STEPS = 64
SHORT_PROMPT, LONG_PROMPT = 256, 2048  # characters

Function = Callable[[list[str]], Iterable[Any]]  # from inputs to an answer for each


class Draft(NamedTuple):
    text: str  # all of it so far, without the prompt
    tokens: int
    finish: str | None  # "stop" or "length", at the end
    logprob: float = 0.0  # of all that was drawn, also beyond a cut


@dataclass(eq=False)
class Job:
    """An output to decode."""

    prompt: str
    decoding: Decoding
    turn: int
    most_tokens: int
    wanted: bool = True  # until it is finished, or its client has left
    updates: asyncio.Queue[Draft | Exception] = field(default_factory=asyncio.Queue)
    stops: Sequence[str] = ()
    client: object = field(default_factory=object)

    def kind(self) -> object:
        """Jobs of one kind can share a batch."""
        return compiled_settings(self.decoding), _size(self)

    def deliver(self, update: Draft | Exception) -> None:
        self.updates.put_nowait(update)
        self.wanted &= isinstance(update, Draft) and not update.finish

    async def follow(self) -> AsyncIterator[Draft]:
        while self.wanted or not self.updates.empty():
            if isinstance(update := await self.updates.get(), Exception):
                raise update
            yield update


@dataclass(eq=False)
class Query:
    """An input that is answered in one pass."""

    prompt: str
    function: Function
    client: object
    answer: asyncio.Future[Any]

    @property
    def wanted(self) -> bool:
        return not self.answer.done()

    def kind(self) -> object:
        return self.function, _size(self)

    def deliver(self, update: Any) -> None:
        if self.wanted and isinstance(update, Exception):
            self.answer.set_exception(update)
        elif self.wanted:
            self.answer.set_result(update)


Work = Job | Query
Updates = Sequence[tuple[Work, Any]]


@dataclass(eq=False)
class Batch:
    members: list[Work]
    chunks: Iterator[Updates]


def _size(work: Work) -> object:
    """Columns are padded to the longest, so only like lengths go together, and a long one alone."""
    length = len(work.prompt)
    return work if length > LONG_PROMPT else power_of_two(max(length, SHORT_PROMPT))


class Batcher:
    """All but a batch's `chunks` runs in the event loop, so nothing needs a lock."""

    def __init__(self, model: Model) -> None:
        self.model, self.threads = model, ThreadPoolExecutor(THREADS)
        self.waiting: list[Work] = []
        self._batches: set[Batch] = set()
        self._turns: deque[Batch] = deque()  # those that are on no thread
        self._changed = asyncio.Event()

    def __len__(self) -> int:
        return sum(each.wanted for each in self.waiting)

    def submit(self, job: Work) -> None:
        self.waiting.append(job)
        self._changed.set()

    def ask(self, function: Function, text: str, client: object = None) -> asyncio.Future[Any]:
        """Texts for one and the same function may share a batch."""
        answer = asyncio.get_running_loop().create_future()
        self.submit(Query(text, function, client, answer))
        return answer

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(THREADS)))

    def warm_up(self, decoding: Decoding) -> None:
        """Compiles what the default settings need."""
        if isinstance(self.model, GeneratingModel):
            for count in (1, COLUMNS):
                next(self._decode([Job("a", decoding, 0, 1)] * count))
        self.model.warm_up()

    async def _work(self) -> None:
        while True:
            self._admit()
            if self._turns:
                await self._advance(self._turns.popleft())
            else:
                self._changed.clear()
                await self._changed.wait()

    def _admit(self) -> None:
        """Among the clients that have no batch, makes one of the oldest work and its like."""
        self.waiting = [each for each in self.waiting if each.wanted]
        served = {each.client for batch in self._batches for each in batch.members if each.wanted}
        ready = [each for each in self.waiting if each.client not in served]
        if not ready or len(self._batches) >= MOST_BATCHES:
            return
        kind = ready[0].kind()
        members: list[Any] = [each for each in ready if each.kind() == kind][:COLUMNS]
        self.waiting = [each for each in self.waiting if each not in members]
        self.waiting.sort(key=lambda each: each.client is ready[0].client)  # its rest goes last
        chunks = self._decode(members) if isinstance(ready[0], Job) else _answer(members)
        self._batches.add(batch := Batch(members, chunks))
        self._turns.append(batch)

    async def _advance(self, batch: Batch) -> None:
        updates: Updates = []
        try:
            if any(each.wanted for each in batch.members):
                updates = await asyncio.wrap_future(self.threads.submit(next, batch.chunks))
        except Exception as error:
            updates = [(each, error) for each in batch.members]
        for member, update in updates:
            member.deliver(update)
        if any(each.wanted for each in batch.members):
            self._turns.append(batch)
        else:
            self._batches.remove(batch)
        self._changed.set()

    def _decode(self, jobs: list[Job]) -> Iterator[Updates]:
        model = cast(GeneratingModel, self.model)
        prompts = [model.task.prompt_grid(model.preprocessor, job.prompt) for job in jobs]
        spare = prompts[-1:] * (COLUMNS - len(prompts) if len(prompts) > 1 else 0)
        grid = side_by_side(prompts + spare, max(FEWEST_STEPS, *map(len, prompts)))
        draws = [model.generator(job.decoding).sampling(job.turn) for job in jobs]
        draws += draws[-1:] * (grid.shape[1] - len(jobs))
        most = max(job.most_tokens for job in jobs) + 1  # the last may be the stop token
        for outputs in model.generator(jobs[0].decoding).progress(grid, draws, most):
            columns = zip(jobs, prompts, outputs, strict=False)
            yield [
                (job, _draft(model, job, prompt, best))
                for job, prompt, (best, *_) in columns
                if job.wanted
            ]


def _answer(queries: list[Query]) -> Iterator[Updates]:
    answers = queries[0].function([each.prompt for each in queries])
    yield list(zip(queries, answers, strict=True))


def _draft(model: GeneratingModel, job: Job, prompt_grid: np.ndarray, output: Output) -> Draft:
    generator = model.generator(job.decoding)
    ids = generator.with_copies(prompt_grid, output.ids[: job.most_tokens])

    def text_of(tokens: int) -> str:
        return model.text(job.prompt, ids[:tokens])[len("".join(model.render(job.prompt, []))) :]

    text = text_of(len(ids))
    if places := [place for each in job.stops if (place := text.find(each)) >= 0]:
        tokens = bisect.bisect_left(range(len(ids)), min(places), key=lambda it: len(text_of(it)))
        return Draft(text[: min(places)], tokens, "stop", output.logprob)
    full = len(output.ids) >= min(job.most_tokens, job.decoding.length)
    whole = output.ended and len(ids) == len(output.ids)
    return Draft(text, len(ids), "stop" if whole else "length" if full else None, output.logprob)

"""Batches concurrent requests, and runs the batches a chunk at a time, so that clients take turns.

Some chunks cannot be cut short, such as a long prompt, a large file or a compilation. Two rules
keep them from holding up everyone: a client has one batch at a time, and one of the two threads
takes no large work. A `cost` is a rough multiple of the most work that counts as small.
"""

import asyncio
import bisect
import math
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from rnn7.data.sequences import power_of_two
from rnn7.inference.generating import GeneratingModel
from rnn7.inference.generation import Output, compiled_settings, side_by_side
from rnn7.models.settings import Decoding

MAX_SMALL_COST = 1
MAX_COSTS = (MAX_SMALL_COST, math.inf)  # Each is that of the work that one thread takes.
BATCH_SIZE = 16  # A batch to decode has one sequence or this many, so that few shapes are compiled.
MAX_RUNNING_BATCHES = 64
MIN_PROMPT_STEPS = 64
SHORT_INPUT, LONG_INPUT = 256, 2048  # These count characters, or the steps of a series or a clip.

BatchFunction = Callable[[list[Any]], Iterable[Any]]  # It gives a result for each input.
Result = TypeVar("Result")


class Draft(NamedTuple):
    """What has been decoded so far."""

    text: str  # This is without the prompt.
    num_tokens: int
    finish_reason: str | None  # The last draft has "stop" or "length".
    logprob: float  # This covers all that was decoded, even beyond a stop string or `max_tokens`.


@dataclass(eq=False)
class Job:
    """An output to decode."""

    model: GeneratingModel
    prompt: str
    decoding: Decoding
    turn: int
    max_tokens: int
    stops: Sequence[str] = ()
    client: object = field(default_factory=object)
    active: bool = True  # It turns false when the job is finished, or its client has left.
    updates: asyncio.Queue[Draft | Exception] = field(default_factory=asyncio.Queue)

    @property
    def cost(self) -> float:
        return len(self.prompt) / LONG_INPUT

    def batch_key(self) -> object:
        return compiled_settings(self.decoding), _length_bucket(len(self.prompt))

    @staticmethod
    def run_batch(jobs: list["Job"]) -> Iterator["Updates"]:
        model = jobs[0].model
        generator = model.generator(jobs[0].decoding)
        prompts = [generator.grid(job.prompt) for job in jobs]
        samplings = [model.generator(job.decoding).sampling(job.turn) for job in jobs]
        padding = BATCH_SIZE - len(jobs) if len(jobs) > 1 else 0
        steps = max(MIN_PROMPT_STEPS, *map(len, prompts))
        batch = side_by_side(prompts + [prompts[-1]] * padding, steps)
        limit = max(job.max_tokens for job in jobs) + 1  # The extra one may be the stop token.
        for outputs in generator.progress(batch, samplings + [samplings[-1]] * padding, limit):
            yield [
                (job, job._draft(prompt, best))
                for job, prompt, (best, *_) in zip(jobs, prompts, outputs, strict=False)
                if job.active
            ]

    def deliver(self, update: Draft | Exception) -> None:
        self.updates.put_nowait(update)
        if isinstance(update, Exception) or update.finish_reason:
            self.active = False

    async def drafts(self) -> AsyncIterator[Draft]:
        while self.active or not self.updates.empty():
            update = await self.updates.get()
            if isinstance(update, Exception):
                raise update
            yield update

    def _draft(self, prompt_grid: np.ndarray, output: Output) -> Draft:
        generator = self.model.generator(self.decoding)
        ids = generator.with_copies(prompt_grid, output.ids[: self.max_tokens])
        prompt_length = len("".join(self.model.render(self.prompt, [])))

        def text_of(num_tokens: int) -> str:
            return self.model.text(self.prompt, ids[:num_tokens])[prompt_length:]

        text = text_of(len(ids))
        stop_positions = [text.index(stop) for stop in self.stops if stop in text]
        if stop_positions:
            end = min(stop_positions)
            num_tokens = bisect.bisect_left(range(len(ids)), end, key=lambda n: len(text_of(n)))
            return Draft(text[:end], num_tokens, "stop", output.logprob)
        finish_reason = None
        if output.ended and len(output.ids) <= self.max_tokens:
            finish_reason = "stop"
        elif len(output.ids) >= min(self.max_tokens, self.decoding.length):
            finish_reason = "length"
        return Draft(text, len(ids), finish_reason, output.logprob)


@dataclass(eq=False)
class SingleResult:
    """Work that is done in one chunk."""

    client: object
    result: asyncio.Future[Any] = field(default_factory=asyncio.Future, init=False)

    @property
    def active(self) -> bool:
        return not self.result.done()

    def deliver(self, update: Any) -> None:
        if self.active and isinstance(update, Exception):
            self.result.set_exception(update)
        elif self.active:
            self.result.set_result(update)


@dataclass(eq=False)
class Query(SingleResult):
    """An input whose result takes one forward pass."""

    function: BatchFunction
    value: Any
    length: int

    @property
    def cost(self) -> float:
        return self.length / LONG_INPUT

    def batch_key(self) -> object:
        return self.function, _length_bucket(self.length)

    @staticmethod
    def run_batch(queries: list["Query"]) -> Iterator["Updates"]:
        results = queries[0].function([query.value for query in queries])
        yield list(zip(queries, results, strict=True))


@dataclass(eq=False)
class Call(SingleResult):
    """A function that shares no batch, such as one that reads a file."""

    function: Callable[[], Any]
    cost: float

    def batch_key(self) -> object:
        return self

    @staticmethod
    def run_batch(calls: list["Call"]) -> Iterator["Updates"]:
        yield [(call, call.function()) for call in calls]


class Scheduler(Protocol):
    """Submits a function as a `Call`, and waits for its result."""

    async def __call__(self, function: Callable[[], Result], cost: float) -> Result: ...


Work = Job | Query | Call  # Work with equal `batch_key`s can share a batch.
Updates = Sequence[tuple[Work, Any]]


def _length_bucket(length: int) -> object:
    """A batch is padded to its longest input, so lengths must be alike. A long one goes alone."""
    return object() if length > LONG_INPUT else power_of_two(max(length, SHORT_INPUT))


@dataclass(eq=False)
class RunningBatch:
    members: list[Work]
    chunks: Iterator[Updates]

    @property
    def active(self) -> bool:
        return any(work.active for work in self.members)

    @property
    def cost(self) -> float:
        return self.members[0].cost


class Batcher:
    """Everything but a batch's `chunks` runs in the event loop, so nothing needs a lock."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(len(MAX_COSTS))
        self._waiting: list[Work] = []
        self._batches: set[RunningBatch] = set()
        self._ready: list[RunningBatch] = []  # These batches are waiting for a thread.
        self._changed = asyncio.Event()

    @property
    def num_waiting(self) -> int:
        return sum(work.active for work in self._waiting)

    def submit(self, works: Iterable[Work]) -> None:
        self._waiting += works
        self._changed.set()

    async def run(self) -> None:
        await asyncio.gather(*map(self._worker, MAX_COSTS))

    async def _worker(self, max_cost: float) -> None:
        while True:
            self._start_batch(max_cost)
            if batch := next((batch for batch in self._ready if batch.cost <= max_cost), None):
                self._ready.remove(batch)
                await self._run_chunk(batch)
            else:
                self._changed.clear()
                await self._changed.wait()

    def _start_batch(self, max_cost: float) -> None:
        """Takes the oldest work of a client that has no batch, and whatever can go with it.

        If that work is large, the cheapest of all the large work goes in its place.
        """
        self._waiting = [work for work in self._waiting if work.active]
        busy = {work.client for batch in self._batches for work in batch.members if work.active}
        eligible = [
            work for work in self._waiting if work.client not in busy and work.cost <= max_cost
        ]
        num_running = sum(batch.cost <= max_cost for batch in self._batches)
        if not eligible or num_running >= MAX_RUNNING_BATCHES:
            return
        first = eligible[0]
        if first.cost > MAX_SMALL_COST:
            large = (work for work in eligible if work.cost > MAX_SMALL_COST)
            first = min(large, key=lambda work: work.cost)
        key = first.batch_key()
        alike = [work for work in eligible if work is not first and work.batch_key() == key]
        members: list[Any] = [first, *alike][:BATCH_SIZE]
        self._waiting = [work for work in self._waiting if work not in members]
        self._waiting.sort(key=lambda work: work.client is first.client)  # That client goes last.
        batch = RunningBatch(members, first.run_batch(members))
        self._batches.add(batch)
        self._ready.append(batch)

    async def _run_chunk(self, batch: RunningBatch) -> None:
        updates: Updates = []
        try:
            if batch.active:
                updates = await asyncio.wrap_future(self._threads.submit(next, batch.chunks))
        except Exception as error:
            updates = [(work, error) for work in batch.members]
        for work, update in updates:
            work.deliver(update)
        if batch.active:
            self._ready.append(batch)
        else:
            self._batches.remove(batch)
        self._changed.set()

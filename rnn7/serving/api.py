"""The server's routes. Each begins by checking that the model is of the kind that it needs."""

import asyncio
import base64
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from aiohttp import web

from rnn7.inference.forecasting import ForecastingModel
from rnn7.inference.generating import Generated, GeneratingModel
from rnn7.inference.model import ExampleModel, Model
from rnn7.inference.predicting import PredictingModel
from rnn7.inference.signals import SignalModel
from rnn7.models.settings import Decoding
from rnn7.serving import clips, requests, uploads
from rnn7.serving.access import Access
from rnn7.serving.batching import BATCH_SIZE, Batcher, BatchFunction, Call, Job, Query
from rnn7.serving.requests import Body, CompletionOptions, ParsedInputs, RequestError
from rnn7.serving.responses import (
    DEFAULT_TOP_LABELS,
    Completion,
    errors_as_json,
    ranking,
    with_notes,
)
from rnn7.tasks.sound_inputs import SoundInputs

MAX_WAITING = 1024

PAGE = Path(__file__).with_name("page")
FILES = {"/": "index.html"} | {f"/{file.name}": file.name for file in PAGE.iterdir()}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; media-src blob:; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
}
ROUTE_FOR_PAGE = {
    "chat": "/v1/chat/completions",
    "text": "/v1/completions",
    "lines": "/v1/completions",
    "labels": "/v1/classify",
}


class Api:
    """To the batcher, each request is a client of its own."""

    def __init__(self, model: Model, defaults: Decoding, name: str, access: Access) -> None:
        self.model, self.defaults, self.name, self.access = model, defaults, name, access
        self.reads_sound = isinstance(model, PredictingModel) and isinstance(
            model.inputs, SoundInputs
        )
        self.max_bytes = requests.MAX_FILE_BYTES if self.reads_sound else requests.MAX_BYTES
        self.batcher = Batcher()
        self.started = int(time.time())

    def application(self) -> web.Application:
        application = web.Application(middlewares=[errors_as_json, self.access.guard])
        application.on_response_prepare.append(self.access.add_cors_headers)
        application.add_routes(
            [
                *(web.get(path, _file) for path in FILES),
                web.get("/health", _health),
                web.get("/v1/models", self.models),
                web.get("/v1/models/{name:.+}", self.models),
                web.post("/v1/chat/completions", self.chat),
                web.post("/v1/completions", self.completions),
                web.post("/v1/classify", self.classify),
                web.post("/v1/predict", self.predict),
                web.post("/v1/predict/file", self.predict_file),
                web.post("/v1/embeddings", self.embeddings),
            ]
        )
        return application

    def warm_up(self) -> None:
        """Compiles what requests with the default settings need."""
        self.model.warm_up()
        if isinstance(self.model, GeneratingModel):
            decoding = requests.completion_options({}, self.defaults).decoding
            job = Job(self.model, "a", decoding, turn=0, max_tokens=1)
            for count in (1, BATCH_SIZE):
                next(Job.run_batch([job] * count))

    async def models(self, request: web.Request) -> web.Response:
        entry = {
            "id": self.name,
            "object": "model",
            "created": self.started,
            "owned_by": "rnn7",
            "task": self.model.task.name,
            "page": self.model.task.page,
            "context": getattr(self.model.preprocessor, "context", 1),
            "reads_sound": self.reads_sound,
            "max_bytes": self.max_bytes,
            "max_file_bytes": requests.MAX_FILE_BYTES,
            "defaults": {
                "temperature": self.defaults.temperature,
                "top_p": self.defaults.top_p,
                "beam": self.defaults.beam,
                "max_tokens": self.defaults.length,
            },
        }
        body = entry if "name" in request.match_info else {"object": "list", "data": [entry]}
        return web.json_response(body)

    async def chat(self, request: web.Request) -> web.StreamResponse:
        model = self.model
        if not (isinstance(model, GeneratingModel) and model.task.page == "chat"):
            raise self._wrong_route()
        body = await requests.read_chat_body(request)
        prompt = requests.chat_prompt(body, model.preprocessor.context)
        return await self._complete(model, request, body, [prompt], is_chat=True)

    async def completions(self, request: web.Request) -> web.StreamResponse:
        if not isinstance(self.model, GeneratingModel):
            raise self._wrong_route()
        body = await requests.read_body(request)
        prompts = requests.prompts(body)
        return await self._complete(self.model, request, body, prompts, is_chat=False)

    async def classify(self, request: web.Request) -> web.Response:
        model = self.model
        if not (isinstance(model, PredictingModel) and model.task.page == "labels"):
            raise self._wrong_route()
        body = await requests.read_body(request, self.max_bytes)
        inputs = await self._parse(model, requests.input_list(body))
        count = requests.number(body, "n", DEFAULT_TOP_LABELS, 1, 2**31)
        data = [
            {"index": index} | ranking(model.preprocessor.targets, output, count)
            for index, output in enumerate(await self._batched(model.outputs, inputs))
        ]
        return self._list(data, inputs.notes)

    async def predict(self, request: web.Request) -> web.Response:
        """Returns for any kind of model what `eval.py --json` prints."""
        model, body = self.model, await requests.read_body(request, self.max_bytes)
        requests.reject_unsupported(body, requests.COMPLETION_FIELDS)
        if not isinstance(model, ForecastingModel):
            requests.reject_unsupported(body, {"level": (), "series": ()})
        if isinstance(model, GeneratingModel):
            return await self._generate(model, body)
        requests.reject_unsupported(body, requests.DECODING_FIELDS)
        if not isinstance(model, PredictingModel):
            content = requests.table(body, self._row_names())
            answer = await self._answer(
                uploads.upload(content, {}, *requests.forecast_options(body))
            )
            return self._list(answer.rows, answer.notes, **answer.chart_fields)
        inputs = await self._parse(model, requests.input_list(body))
        predictions = await self._batched(model.predict, inputs)
        return self._list([best.record for (best,) in predictions], inputs.notes)

    async def predict_file(self, request: web.Request) -> web.Response:
        """Does for the file in the body what `eval.py --predict` does."""
        content = await requests.read_bytes(request, requests.MAX_FILE_BYTES)
        answer = await self._answer(uploads.upload(content, request.query))
        table = await self._call(answer.csv, cost=len(answer.rows) / uploads.FEW_ROWS)
        return self._list(
            answer.rows, answer.notes, report=answer.report, csv=table, **answer.chart_fields
        )

    async def embeddings(self, request: web.Request) -> web.Response:
        model = self.model
        if not isinstance(model, ExampleModel):
            raise self._wrong_route()
        body = await requests.read_body(request, requests.MAX_EMBEDDING_BYTES)
        requests.reject_unsupported(body, {"dimensions": (model.config.architecture.hidden_size,)})
        encoding = body.get("encoding_format")
        if encoding not in (None, "float", "base64"):
            raise RequestError("must be float or base64", "encoding_format")
        inputs = await self._parse(model, requests.input_list(body, requests.MAX_EMBEDDINGS))
        data = []
        for index, row in enumerate(await self._batched(model.embed, inputs)):
            vector = row.astype("<f4")
            encoded = base64.b64encode(vector).decode() if encoding == "base64" else vector.tolist()
            data.append({"object": "embedding", "index": index, "embedding": encoded})
        usage = {"prompt_tokens": inputs.num_tokens, "total_tokens": inputs.num_tokens}
        return self._list(data, inputs.notes, usage=usage)

    def _row_names(self) -> Sequence[str]:
        """Names the values of a table's row that is sent as a number or a list."""
        is_signal = isinstance(self.model, SignalModel)
        return self.model.preprocessor.layout.inputs if is_signal else ["value"]

    async def _answer(self, upload: uploads.Upload) -> uploads.Answer:
        """Each kind of model that takes files has its function in `uploads`."""
        self._check_capacity(1)
        self.model.check(upload.settings)
        if isinstance(self.model, ForecastingModel):
            return await uploads.forecast(self.model, upload, self._call)
        if isinstance(self.model, SignalModel):
            return await uploads.signal(self.model, upload, self._call)
        if isinstance(self.model, PredictingModel) and self.reads_sound:
            return await uploads.sound(self.model, upload, self._call)
        raise self._wrong_route()

    async def _parse(self, model: ExampleModel, items: list[Any]) -> ParsedInputs:
        """Parses in a thread, because tokenizing a megabyte would block the event loop."""
        if isinstance(model, PredictingModel) and self.reads_sound:
            self._check_capacity(1)
            return await clips.read_base64(model, items, self._call)
        return await asyncio.to_thread(requests.parse_inputs, model, items)

    async def _complete(
        self,
        model: GeneratingModel,
        request: web.Request,
        body: Body,
        prompts: list[str],
        is_chat: bool,
    ) -> web.StreamResponse:
        options = requests.completion_options(body, self.defaults)
        if len(prompts) * options.outputs_per_prompt > requests.MAX_OUTPUTS:
            raise RequestError(f"asks for more than {requests.MAX_OUTPUTS} outputs in all", "n")
        completion = Completion(self.name, is_chat, options, await self._parse(model, prompts))
        turns = [(turn, prompt) for prompt in prompts for turn in range(options.outputs_per_prompt)]
        with self._jobs(model, turns, options) as jobs:
            if options.stream:
                return await completion.streamed(request, jobs)
            return await completion.whole(jobs)

    async def _generate(self, model: GeneratingModel, body: Body) -> web.Response:
        inputs = await self._parse(model, requests.input_list(body))
        options = requests.completion_options(body, self.defaults)
        # A token that was sampled beyond the limit would count in the log-probability.
        length = min(options.max_tokens, options.decoding.length)
        options = options._replace(decoding=replace(options.decoding, length=length))
        records = []
        with self._jobs(model, list(enumerate(inputs.values)), options) as jobs:
            for job in jobs:
                *_, last = [draft async for draft in job.drafts()]
                text = "".join(model.render(job.prompt, [])) + last.text
                is_unanswered = model.task.has_encoder and not job.prompt.strip()
                records.append(Generated(text, 0.0 if is_unanswered else last.logprob).record())
        return self._list(records, inputs.notes)

    @contextmanager
    def _jobs(
        self, model: GeneratingModel, turns: list[tuple[int, str]], options: CompletionOptions
    ) -> Iterator[list[Job]]:
        client = object()
        jobs = [
            Job(model, prompt, options.decoding, turn, options.max_tokens, options.stops, client)
            for turn, prompt in turns
        ]
        self._check_capacity(len(jobs))
        self.batcher.submit(jobs)
        try:
            yield jobs
        finally:  # This also runs when the client disconnects, which cancels its handler.
            for job in jobs:
                job.active = False

    async def _batched(self, function: BatchFunction, inputs: ParsedInputs) -> list[Any]:
        """A long list is queued a part at a time, so that it leaves space for other clients."""
        client, part_size = object(), requests.MAX_OUTPUTS
        values = list(zip(inputs.values, inputs.lengths, strict=True))
        self._check_capacity(min(len(values), part_size))
        results = []
        for start in range(0, len(values), part_size):
            part = values[start : start + part_size]
            queries = [Query(client, function, value, length) for value, length in part]
            self.batcher.submit(queries)
            results += await asyncio.gather(*(query.result for query in queries))
        return results

    async def _call(self, function: Callable[[], Any], cost: float) -> Any:
        call = Call(object(), function, cost)
        self.batcher.submit([call])
        return await call.result

    def _check_capacity(self, num_outputs: int) -> None:
        if self.batcher.num_waiting + num_outputs > MAX_WAITING:
            raise RequestError("too many requests are waiting; try again later", status=429)

    def _list(self, data: list[Body], notes: Sequence[str], **fields: Any) -> web.Response:
        body = {"object": "list", "model": self.name, "data": data, **fields}
        return web.json_response(with_notes(body, notes))

    def _wrong_route(self) -> RequestError:
        route = ROUTE_FOR_PAGE.get(self.model.task.page, "/v1/predict")
        return RequestError(f"this model is for --task {self.model.task.name}; use {route}")


async def _file(request: web.Request) -> web.FileResponse:
    return web.FileResponse(PAGE / FILES[request.path], headers=HEADERS)


async def _health(request: web.Request) -> web.Response:
    return web.json_response({"status": "ok"})

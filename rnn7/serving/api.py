"""The routes."""

import asyncio
import base64
import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from aiohttp import web
from aiohttp.typedefs import Handler

from rnn7.inference.forecasting import ForecastingModel
from rnn7.inference.generating import Generated, GeneratingModel
from rnn7.inference.model import ExampleModel
from rnn7.inference.predicting import PredictingModel
from rnn7.models.settings import Decoding
from rnn7.serving import inputs, requests
from rnn7.serving.access import Access
from rnn7.serving.answers import Answer, fault, refused, with_notes
from rnn7.serving.batching import Batcher, Function, Job
from rnn7.serving.requests import Body, Options, Refusal
from rnn7.system.errors import BadInput

MOST_BYTES, MOST_WAITING, RUNNERS_UP = 2**20, 1024, 5
MOST_WITH_IMAGES = 2**25  # bytes of a chat, whose client sends its old images again and again
IMAGE = re.compile(rb'url"\s*:\s*"data:[^",]{0,200};base64,[^"]*+')

PAGE = Path(__file__).with_name("page")
FILES = {"/": "index.html"} | {f"/{each.name}": each.name for each in PAGE.iterdir()}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
ROUTES = {  # by the task's page
    "chat": "/v1/chat/completions",
    "text": "/v1/completions",
    "lines": "/v1/completions",
    "labels": "/v1/classify",
}
OPEN = Access()


class Api:
    """A request is its own client, in the batcher's sense."""

    def __init__(
        self, batcher: Batcher, defaults: Decoding, name: str, access: Access = OPEN
    ) -> None:
        self.batcher, self.model, self.defaults, self.name = batcher, batcher.model, defaults, name
        self.access, self.started = access, int(time.time())
        self._records = partial(inputs.records, cast(PredictingModel, self.model))

    def application(self) -> web.Application:
        middlewares = [_errors, self.access.guard]
        application = web.Application(middlewares=middlewares)
        application.on_response_prepare.append(self.access.share)
        application.add_routes(
            [
                *(web.get(path, _file) for path in FILES),
                web.get("/health", _health),
                web.get("/v1/models", self.models),
                web.get("/v1/models/{name:.+}", self.models),
                web.post("/v1/chat/completions", self.chat),
                web.post("/v1/completions", self.complete),
                web.post("/v1/classify", self.classify),
                web.post("/v1/predict", self.predict),
                web.post("/v1/embeddings", self.embeddings),
            ]
        )
        return application

    async def models(self, request: web.Request) -> web.Response:
        defaults, task = self.defaults, self.model.task
        entry = {"id": self.name, "object": "model", "created": self.started, "owned_by": "rnn7"}
        entry |= {
            "task": task.name,
            "page": task.page,
            "context": getattr(self.model.preprocessor, "context", 1),
        }
        entry["defaults"] = {
            "temperature": defaults.temperature,
            "top_p": defaults.top_p,
            "beam": defaults.beam,
            "max_tokens": defaults.length,
        }
        return web.json_response(
            entry if request.match_info else {"object": "list", "data": [entry]}
        )

    async def chat(self, request: web.Request) -> web.StreamResponse:
        body = await self._body(request, self.model.task.page == "chat", MOST_WITH_IMAGES)
        prompt = requests.chat_prompt(body, self.model.preprocessor.context)
        return await self._answer(request, [prompt], requests.options(body, self.defaults), True)

    async def complete(self, request: web.Request) -> web.StreamResponse:
        body = await self._body(request, isinstance(self.model, GeneratingModel))
        prompts = [""] if body.get("prompt") is None else requests.texts(body, "prompt")
        return await self._answer(request, prompts, requests.options(body, self.defaults), False)

    async def classify(self, request: web.Request) -> web.Response:
        body = await self._body(request, self.model.task.page == "labels")
        count = requests.number(body, "n", RUNNERS_UP, 1, 2**31)
        read = await self._read(inputs.items(body))
        rows = await self._ask(cast(PredictingModel, self.model).outputs, read.inputs)
        data, targets = [], self.model.preprocessor.targets
        for index, row in enumerate(rows):
            best = targets.top(row, count)
            first = best[0].record if targets.ranks else {"predicted": targets.decode(row)[0].value}
            data.append({"index": index, **first, "labels": [each.record for each in best]})
        return self._list(data, read.notes)

    async def predict(self, request: web.Request) -> web.Response:
        body, model = await self._body(request), self.model
        requests.refuse(body, requests.ONE_WHOLE_OUTPUT)
        if not isinstance(model, GeneratingModel):
            requests.refuse(body, requests.NO_DECODING)
        if isinstance(model, ForecastingModel):
            # A function of its own keeps a bad table out of other clients' batches.
            alone = partial(map, partial(inputs.forecast, model))
            (reply,) = await self._ask(alone, [inputs.table(body)])
            return self._list(**reply)
        read = await self._read(inputs.items(body))
        texts = read.inputs
        if isinstance(model, GeneratingModel):
            data = await self._generate(model, texts, requests.options(body, self.defaults))
        else:
            data = await self._ask(self._records, texts)
        return self._list(data, read.notes)

    async def embeddings(self, request: web.Request) -> web.Response:
        body = await self._body(request, not isinstance(self.model, ForecastingModel))
        requests.refuse(body, {"dimensions": (self.model.config.architecture.hidden_size,)})
        if (form := body.get("encoding_format")) not in (None, "float", "base64"):
            raise Refusal("must be float or base64", "encoding_format")
        read, data = await self._read(inputs.items(body)), []
        for index, row in enumerate(
            await self._ask(cast(ExampleModel, self.model).embed, read.inputs)
        ):
            vector = row.astype("<f4")
            shown = base64.b64encode(vector).decode() if form == "base64" else vector.tolist()
            data.append({"object": "embedding", "index": index, "embedding": shown})
        usage = {"prompt_tokens": read.tokens, "total_tokens": read.tokens}
        return self._list(data, read.notes, usage=usage)

    async def _body(self, request: web.Request, fits: bool = True, most: int = MOST_BYTES) -> Body:
        if not fits:
            task = self.model.task
            route = ROUTES.get(task.page or "", "/v1/predict")
            raise Refusal(f"this model is for --task {task.name}; use {route}")
        if (size := request.content_length or 0) > most:
            raise web.HTTPRequestEntityTooLarge(most, size)
        content = IMAGE.sub(b'url":"', await request.clone(client_max_size=most).read())
        if len(content) > MOST_BYTES:
            raise web.HTTPRequestEntityTooLarge(MOST_BYTES, len(content))
        try:
            body = json.loads(content)
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise Refusal("the body must be a JSON object")
        return body

    async def _read(self, texts: list[Any]) -> inputs.Parsed:
        """Tokenizing a megabyte would hold up the event loop."""
        return await asyncio.to_thread(inputs.parse, cast(ExampleModel, self.model), texts)

    def _check_room(self, outputs: int) -> None:
        """Nothing may be awaited between this and submitting them."""
        if len(self.batcher) + outputs > MOST_WAITING:
            raise Refusal("too many requests are waiting; try again later", status=429)

    async def _ask(self, function: Function, texts: list[str]) -> list[Any]:
        self._check_room(len(texts))
        client = object()
        return await asyncio.gather(*(self.batcher.ask(function, it, client) for it in texts))

    @contextmanager
    def _submitted(self, turns: list[tuple[int, str]], options: Options) -> Iterator[list[Job]]:
        self._check_room(len(turns))
        decoding, most, client = options.decoding, options.most_tokens, object()
        jobs = [
            Job(prompt, decoding, turn, most, stops=options.stops, client=client)
            for turn, prompt in turns
        ]
        try:
            for job in jobs:
                self.batcher.submit(job)
            yield jobs
        finally:  # also when the client leaves, which cancels its handler
            for job in jobs:
                job.wanted = False

    async def _answer(
        self, request: web.Request, prompts: list[str], options: Options, is_chat: bool
    ) -> web.StreamResponse:
        if len(prompts) * options.outputs > requests.MOST_OUTPUTS:
            raise Refusal(f"asks for more than {requests.MOST_OUTPUTS} outputs in all", "n")
        read = await self._read(prompts)
        answer = Answer(self.name, is_chat, options, read.tokens, read.notes)
        turns = [(turn, prompt) for prompt in prompts for turn in range(options.outputs)]
        with self._submitted(turns, options) as jobs:
            return await (answer.streamed(request, jobs) if options.stream else answer.whole(jobs))

    async def _generate(
        self, model: GeneratingModel, prompts: list[str], options: Options
    ) -> list[Body]:
        """As --json prints them. No token is drawn beyond the limit, for it would count."""
        length, records = min(options.most_tokens, options.decoding.length), []
        options = options._replace(decoding=replace(options.decoding, length=length))
        with self._submitted(list(enumerate(prompts)), options) as jobs:
            for job in jobs:
                *_, last = [each async for each in job.follow()]
                start = "".join(model.render(job.prompt, []))
                is_asked = job.prompt.strip() or not model.task.has_encoder
                logprob = last.logprob if is_asked else 0.0
                records.append(Generated(start + last.text, logprob).record())
        return records

    def _list(self, data: list[Body], notes: Sequence[str], **others: Any) -> web.Response:
        body = {"object": "list", "model": self.name, "data": data, **others}
        return web.json_response(with_notes(body, notes))


async def _file(request: web.Request) -> web.FileResponse:
    return web.FileResponse(PAGE / FILES[request.path], headers=HEADERS)


async def _health(request: web.Request) -> web.Response:
    return web.json_response({"status": "ok"})


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPClientError as error:
        refusal = Refusal(f"{request.method} {request.path}: {error.text}", status=error.status)
    except web.RequestPayloadError:
        response = refused(Refusal("the body cannot be decoded"))
        response.force_close()
        return response
    except BadInput as error:
        refusal = Refusal(str(error))
    except Refusal as error:
        refusal = error
    except Exception as error:
        return web.json_response({"error": fault(error)}, status=500)
    return refused(refusal)

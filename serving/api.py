"""The routes, and their answers in OpenAI's shape."""

import asyncio
import json
import time
import traceback
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, cast

from aiohttp import web

from models.settings import Decoding
from serving import requests
from serving.batching import Batcher, Draft, Job
from serving.requests import Body, Options, Refusal
from system import console
from tasks.generating import GeneratingTask
from tasks.targets import LabelSets

MOST_BYTES, MOST_WAITING, RUNNERS_UP = 2**20, 1024, 5

PAGE = Path(__file__).with_name("page")
FILES = {"/": "index.html", "/page.css": "page.css", "/page.js": "page.js"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
ROUTES = {"chat": "/v1/chat/completions", "labels": "/v1/classify"}  # by the task's page


class Api:
    def __init__(self, batcher: Batcher, defaults: Decoding, name: str) -> None:
        self.batcher, self.model, self.defaults, self.name = batcher, batcher.model, defaults, name
        self.started = int(time.time())

    def application(self) -> web.Application:
        application = web.Application(middlewares=[_errors], client_max_size=MOST_BYTES)
        application.add_routes(
            [
                *(web.get(path, _file) for path in FILES),
                web.get("/v1/models", self.models),
                web.get("/v1/models/{name:.+}", self.models),
                web.post("/v1/chat/completions", self.chat),
                web.post("/v1/completions", self.complete),
                web.post("/v1/classify", self.classify),
            ]
        )
        return application

    async def models(self, request: web.Request) -> web.Response:
        defaults, task = self.defaults, self.model.task
        entry = {"id": self.name, "object": "model", "created": self.started, "owned_by": "rnn7"}
        entry |= {
            "task": task.name,
            "page": task.page,
            "context": getattr(self.model.config.codec, "context", 1),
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
        body = await self._body(request, self.model.task.page == "chat")
        prompt = requests.chat_prompt(body, self.model.config.codec.context)
        return await self._answer(request, [prompt], requests.options(body, self.defaults), True)

    async def complete(self, request: web.Request) -> web.StreamResponse:
        body = await self._body(request, self.model.task.page != "labels")
        prompts = [""] if body.get("prompt") is None else requests.texts(body, "prompt")
        return await self._answer(request, prompts, requests.options(body, self.defaults), False)

    async def classify(self, request: web.Request) -> web.Response:
        body = await self._body(request, self.model.task.page == "labels")
        texts, count = (
            requests.texts(body, "input"),
            requests.number(body, "n", RUNNERS_UP, 1, 2**31),
        )
        data, codec = [], self.model.config.codec
        for index, row in enumerate(await asyncio.gather(*map(self.batcher.log_probs, texts))):
            if isinstance(sets := getattr(codec, "targets", None), LabelSets):
                first, best = {"predicted": sets.decode(row, 1)[0].value}, sets.ranked(row, count)
            else:
                best = codec.decode(row, count)
                first = best[0].record
            data.append({"index": index, **first, "labels": [each.record for each in best]})
        return web.json_response({"object": "list", "model": self.name, "data": data})

    async def _body(self, request: web.Request, fits: bool) -> Body:
        if not fits:
            task = self.model.task
            route = ROUTES.get(task.page or "", "/v1/completions")
            raise Refusal(f"this model is for --task {task.name}; use {route}")
        if (request.content_length or 0) > MOST_BYTES:
            raise web.HTTPRequestEntityTooLarge(MOST_BYTES, request.content_length or 0)
        if len(self.batcher) > MOST_WAITING:
            raise Refusal("too many requests are waiting; try again later", status=429)
        try:
            body = json.loads(await request.read())
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise Refusal("the body must be a JSON object")
        return body

    async def _answer(
        self, request: web.Request, prompts: list[str], options: Options, is_chat: bool
    ) -> web.StreamResponse:
        if len(prompts) * options.outputs > requests.MOST_OUTPUTS:
            raise Refusal(f"asks for more than {requests.MOST_OUTPUTS} outputs in all", "n")
        jobs = [
            Job(prompt, options.decoding, turn, options.most_tokens)
            for prompt in prompts
            for turn in range(options.outputs)
        ]
        task = cast(GeneratingTask, self.model.task)
        read = sum(len(task.prompt_ids(self.model.config, each)) for each in prompts)
        answer = Answer(self.name, is_chat, options, read)
        try:
            for job in jobs:
                self.batcher.submit(job)
            return await (answer.streamed(request, jobs) if options.stream else answer.whole(jobs))
        finally:  # also when the client leaves, which cancels this
            for job in jobs:
                job.wanted = False


class Answer:
    def __init__(self, model: str, is_chat: bool, options: Options, prompt_tokens: int) -> None:
        self.is_chat, self.options = is_chat, options
        self.prompt_tokens, self.tokens = prompt_tokens, 0
        kind = "chat.completion" + ".chunk" * options.stream if is_chat else "text_completion"
        self.head = {
            "id": f"{'chat' * is_chat}cmpl-{uuid.uuid4().hex}",
            "object": kind,
            "created": int(time.time()),
            "model": model,
        }

    async def whole(self, jobs: list[Job]) -> web.Response:
        choices = []
        for index, job in enumerate(jobs):
            pieces = [each async for each in self._pieces(job)]
            choices.append(self._choice(index, "".join(text for text, _ in pieces), pieces[-1][1]))
        return web.json_response(self.head | {"choices": choices, "usage": self._usage()})

    async def streamed(self, request: web.Request, jobs: list[Job]) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)

        async def send(**event: Any) -> None:
            await response.write(f"data: {json.dumps(self.head | event)}\n\n".encode())

        try:
            for index, job in enumerate(jobs):
                async for text, finish in self._pieces(job):
                    await send(choices=[self._choice(index, text, None)])
                    if finish:
                        await send(choices=[self._choice(index, None, finish)])
            if self.options.with_usage:
                await send(choices=[], usage=self._usage())
            await response.write(b"data: [DONE]\n\n")
        except ConnectionError:
            pass
        except Exception as error:  # the status has gone out already
            await send(error=_fault(error))
        return response

    async def _pieces(self, job: Job) -> AsyncIterator[tuple[str, str | None]]:
        """The new text, held back for as long as it may be the start of a stop sequence."""
        start, sent, stops = job.prompt * self.options.echo, 0, self.options.stops
        async for draft in job.follow():
            text, tokens, finish = _until(draft, stops)
            end = len(text) if finish else max(len(text) - max(map(len, stops), default=0), sent)
            yield start + text[sent:end], finish
            start, sent = "", end
            if finish:
                job.wanted, self.tokens = False, self.tokens + tokens
                return

    def _choice(self, index: int, text: str | None, finish: str | None) -> Body:
        choice: Body = {"index": index, "finish_reason": finish, "logprobs": None}
        if not self.is_chat:
            return choice | {"text": text or ""}
        message = {} if text is None else {"role": "assistant", "content": text}
        return choice | {"delta" if self.options.stream else "message": message}

    def _usage(self) -> Body:
        counts = {"prompt_tokens": self.prompt_tokens, "completion_tokens": self.tokens}
        return counts | {"total_tokens": sum(counts.values())}


def _until(draft: Draft, stops: list[str]) -> Draft:
    places = [place for each in stops if (place := draft.text.find(each)) >= 0]
    return Draft(draft.text[: min(places)], draft.tokens, "stop") if places else draft


async def _file(request: web.Request) -> web.FileResponse:
    return web.FileResponse(PAGE / FILES[request.path], headers=HEADERS)


@web.middleware
async def _errors(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPClientError as error:
        refusal = Refusal(f"{request.method} {request.path}: {error.text}", status=error.status)
    except web.RequestPayloadError:
        refusal = Refusal("the body cannot be decoded")
    except Refusal as error:
        refusal = error
    except Exception as error:
        return web.json_response({"error": _fault(error)}, status=500)
    details = {"message": str(refusal), "type": "invalid_request_error", "param": refusal.param}
    return web.json_response({"error": details | {"code": None}}, status=refusal.status)


def _fault(error: Exception) -> Body:
    console.note("".join(traceback.format_exception(error)))
    return {"message": "the server failed", "type": "server_error", "param": None, "code": None}

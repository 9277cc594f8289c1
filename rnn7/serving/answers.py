"""Completions and errors, in OpenAI's shape."""

import json
import time
import traceback
import uuid
from collections.abc import AsyncIterator, Sequence
from typing import Any

from aiohttp import web

from rnn7.serving.batching import Job
from rnn7.serving.requests import Body, Options, Refusal
from rnn7.system import console


class Answer:
    def __init__(
        self,
        model: str,
        is_chat: bool,
        options: Options,
        prompt_tokens: int,
        notes: Sequence[str] = (),
    ) -> None:
        self.is_chat, self.options, self.notes = is_chat, options, notes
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
        body = self.head | {"choices": choices, "usage": self._usage()}
        return web.json_response(with_notes(body, self.notes))

    async def streamed(self, request: web.Request, jobs: list[Job]) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)

        async def send(**event: Any) -> None:
            chunk, self.notes = with_notes(self.head | event, self.notes), ()
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())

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
            await send(error=fault(error))
        return response

    async def _pieces(self, job: Job) -> AsyncIterator[tuple[str, str | None]]:
        """The new text, held back for as long as it may be the start of a stop sequence."""
        start, sent, held = job.prompt * self.options.echo, 0, max(map(len, job.stops), default=0)
        async for text, tokens, finish, _ in job.follow():
            end = len(text) if finish else max(len(text) - held, sent)
            yield start + text[sent:end], finish
            start, sent = "", end
            self.tokens += tokens if finish else 0

    def _choice(self, index: int, text: str | None, finish: str | None) -> Body:
        choice: Body = {"index": index, "finish_reason": finish, "logprobs": None}
        if not self.is_chat:
            return choice | {"text": text or ""}
        message = {} if text is None else {"role": "assistant", "content": text}
        return choice | {"delta" if self.options.stream else "message": message}

    def _usage(self) -> Body:
        counts = {"prompt_tokens": self.prompt_tokens, "completion_tokens": self.tokens}
        return counts | {"total_tokens": sum(counts.values())}


def with_notes(body: Body, notes: Sequence[str]) -> Body:
    return body | {"notes": list(notes)} if notes else body


def refused(refusal: Refusal) -> web.Response:
    details = {"message": str(refusal), "type": "invalid_request_error", "param": refusal.param}
    lacks_key = refusal.status == 401
    return web.json_response(
        {"error": details | {"code": "invalid_api_key" if lacks_key else None}},
        status=refusal.status,
        headers={"WWW-Authenticate": "Bearer"} if lacks_key else None,
    )


def fault(error: Exception) -> Body:
    console.note("".join(traceback.format_exception(error)))
    return {"message": "the server failed", "type": "server_error", "param": None, "code": None}

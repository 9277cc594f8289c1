"""Writes completions and errors as OpenAI's API does."""

import json
import time
import traceback
import uuid
from collections.abc import AsyncIterator, Sequence
from typing import Any

import numpy as np
from aiohttp import web
from aiohttp.typedefs import Handler

from rnn7.data.questions import FlagNeeded
from rnn7.serving.batching import Job
from rnn7.serving.requests import Body, CompletionOptions, ParsedInputs, RequestError
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.tasks.targets import Labels

DEFAULT_TOP_LABELS = 5


class Completion:
    """The response to one request for completions, with a choice for each job."""

    def __init__(
        self, model_name: str, is_chat: bool, options: CompletionOptions, prompts: ParsedInputs
    ) -> None:
        self.is_chat, self.options, self.prompts = is_chat, options, prompts
        self.completion_tokens = 0
        chat_object = "chat.completion.chunk" if options.stream else "chat.completion"
        self.common_fields = {
            "id": f"{'chatcmpl' if is_chat else 'cmpl'}-{uuid.uuid4().hex}",
            "object": chat_object if is_chat else "text_completion",
            "created": int(time.time()),
            "model": model_name,
        }

    async def whole(self, jobs: list[Job]) -> web.Response:
        choices = []
        for index, job in enumerate(jobs):
            texts, finish_reasons = zip(*[delta async for delta in self._deltas(job)], strict=True)
            choices.append(self._choice(index, "".join(texts), finish_reasons[-1], has_role=True))
        body = self.common_fields | {"choices": choices, "usage": self._usage()}
        return web.json_response(with_notes(body, self.prompts.notes))

    async def streamed(self, request: web.Request, jobs: list[Job]) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        unsent_notes = list(self.prompts.notes)

        async def send(**event: Any) -> None:
            chunk = with_notes(self.common_fields | event, unsent_notes)
            unsent_notes.clear()
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())

        try:
            for index, job in enumerate(jobs):
                is_first = True
                async for text, finish_reason in self._deltas(job):
                    await send(choices=[self._choice(index, text, None, has_role=is_first)])
                    is_first = False
                    if finish_reason:
                        await send(choices=[self._choice(index, None, finish_reason)])
            if self.options.include_usage:
                await send(choices=[], usage=self._usage())
            await response.write(b"data: [DONE]\n\n")
        except ConnectionError:
            pass
        except Exception as error:  # The status has been sent, so the error must be an event.
            await send(error=_server_error(error))
        return response

    async def _deltas(self, job: Job) -> AsyncIterator[tuple[str, str | None]]:
        """Yields new text, except for an end that may yet turn out to begin a stop string."""
        prefix = job.prompt if self.options.echo else ""
        held_back = max(map(len, job.stops), default=0)
        sent = 0
        async for draft in job.drafts():
            end = max(len(draft.text) - held_back, sent)
            if draft.finish_reason:
                end = len(draft.text)
                self.completion_tokens += draft.num_tokens
            yield prefix + draft.text[sent:end], draft.finish_reason
            prefix = ""
            sent = end

    def _choice(
        self, index: int, text: str | None, finish_reason: str | None, has_role: bool = False
    ) -> Body:
        """Clients join all the strings of a choice's deltas, so only the first has the role."""
        choice: Body = {"index": index, "finish_reason": finish_reason, "logprobs": None}
        if not self.is_chat:
            return choice | {"text": text or ""}
        message = {"role": "assistant"} if has_role else {}
        if text is not None:
            message["content"] = text
        return choice | {"delta" if self.options.stream else "message": message}

    def _usage(self) -> Body:
        return {
            "prompt_tokens": self.prompts.num_tokens,
            "completion_tokens": self.completion_tokens,
            "total_tokens": self.prompts.num_tokens + self.completion_tokens,
        }


def ranking(targets: Labels, output: np.ndarray, count: int = DEFAULT_TOP_LABELS) -> Body:
    """Returns a classifier's answer to one input, together with its likeliest labels."""
    labels = [label.record for label in targets.top(output, count)]
    best = labels[0] if targets.is_single_label else {"predicted": targets.decode(output)[0].value}
    return best | {"labels": labels}


def with_notes(body: Body, notes: Sequence[str]) -> Body:
    return body | {"notes": list(notes)} if notes else body


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except RequestError as error:
        return _client_error(str(error), error.status, error.param)
    except FlagNeeded as error:
        choices = [{"value": value, "meaning": meaning} for value, meaning in error.choices.items()]
        return _client_error(error.problem, param=error.flag, choices=choices)
    except BadInput as error:
        return _client_error(str(error))
    except web.HTTPClientError as error:
        return _client_error(f"{request.method} {request.path}: {error.text}", error.status)
    except web.RequestPayloadError:
        response = _client_error("the body cannot be decoded")
        response.force_close()
        return response
    except Exception as error:
        return web.json_response({"error": _server_error(error)}, status=500)


def _client_error(
    message: str, status: int = 400, param: str | None = None, **fields: Any
) -> web.Response:
    code = "invalid_api_key" if status == 401 else None
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    error = {"message": message, "type": "invalid_request_error", "param": param, "code": code}
    return web.json_response({"error": error | fields}, status=status, headers=headers)


def _server_error(error: Exception) -> Body:
    """Logs the traceback, and returns what the client may know."""
    console.note("".join(traceback.format_exception(error)))
    return {"message": "the server failed", "type": "server_error", "param": None, "code": None}

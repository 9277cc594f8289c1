"""Reads and validates the JSON bodies of requests, which follow OpenAI's API."""

import base64
import itertools
import json
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from aiohttp import web

from rnn7.inference.forecasts import checked_levels
from rnn7.inference.generating import GeneratingModel
from rnn7.inference.generation import usual_repeats
from rnn7.inference.model import ExampleModel
from rnn7.models.settings import Decoding
from rnn7.system.errors import BadInput
from rnn7.tasks.text_inputs import LexiconInputs

Body = dict[str, Any]

MAX_BYTES = 2**20
MAX_FILE_BYTES = 2**23  # This is also the limit of a body that has clips in base64.
MAX_CHAT_BYTES = 2**25  # A chat's client sends its old images again with every message.
MAX_EMBEDDING_BYTES, MAX_EMBEDDINGS = 2**23, 2048  # The second is OpenAI's limit.
MAX_CHARACTERS = 2**15
MAX_TOKENS, MAX_OUTPUTS, MAX_BEAM, MAX_STOPS = 4096, 128, 16, 16
MAX_SERIES = 2**16
MIN_TEMPERATURE = 1e-4  # A lower one means greedy decoding.
RANDOM_SEED = -1  # If this is the default seed, each request gets a seed of its own.
INLINE_IMAGE = re.compile(rb'url"\s*:\s*"data:[^",]{0,200};base64,[^"]*+')
SPEAKERS = ("user", "assistant")
ROLES = (*SPEAKERS, "system", "developer", "tool", "function")

# These tables give, for fields that cannot be obeyed, the neutral values that are still accepted.
UNSUPPORTED = {
    **dict.fromkeys(("frequency_penalty", "presence_penalty", "logprobs", "top_logprobs"), (0,)),
    "logit_bias": ({},),
    "repetition_penalty": (1,),
    "min_p": (0,),
    "best_of": (1,),
    "suffix": ("",),
    "response_format": ({"type": "text"},),
    "tool_choice": ("none", "auto"),
}
COMPLETION_FIELDS: Body = {"n": (1,), "stop": ("", []), "stream": (False,), "echo": (False,)}
DECODING_FIELDS = dict.fromkeys(("temperature", "top_p", "top_k", "beam", "seed", "max_tokens"), ())


class RequestError(Exception):
    def __init__(self, message: str, param: str | None = None, status: int = 400) -> None:
        super().__init__(f"{param}: {message}" if param else message)
        self.param, self.status = param, status


class CompletionOptions(NamedTuple):
    decoding: Decoding
    outputs_per_prompt: int
    max_tokens: int
    stops: list[str]
    stream: bool
    include_usage: bool
    echo: bool


class ParsedInputs(NamedTuple):
    values: list[Any]
    lengths: list[int]  # These are in the batcher's units.
    num_tokens: int
    notes: list[str]


async def read_bytes(request: web.Request, max_bytes: int = MAX_BYTES) -> bytes:
    size = request.content_length or 0
    if size > max_bytes:
        raise web.HTTPRequestEntityTooLarge(max_bytes, size)
    return await request.clone(client_max_size=max_bytes).read()


async def read_body(request: web.Request, max_bytes: int = MAX_BYTES) -> Body:
    return _json_object(await read_bytes(request, max_bytes))


async def read_chat_body(request: web.Request) -> Body:
    """Inline images are dropped, and count only towards MAX_CHAT_BYTES."""
    content = INLINE_IMAGE.sub(b'url":"', await read_bytes(request, MAX_CHAT_BYTES))
    if len(content) > MAX_BYTES:
        raise web.HTTPRequestEntityTooLarge(MAX_BYTES, len(content))
    return _json_object(content)


def _json_object(content: bytes) -> Body:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise RequestError("the body must be a JSON object")
    return body


def reject_unsupported(body: Body, neutral_values: Mapping[str, tuple[Any, ...]]) -> None:
    for name, neutral in neutral_values.items():
        if body.get(name) not in (None, *neutral):
            raise RequestError("is not supported; leave it out", name)


def completion_options(body: Body, defaults: Decoding) -> CompletionOptions:
    reject_unsupported(body, UNSUPPORTED)
    decoding = _decoding(body, defaults)
    max_tokens = number(body, "max_tokens", defaults.length, 1, 2**31)
    max_tokens = number(body, "max_completion_tokens", max_tokens, 1, 2**31)
    stops = _texts(body, "stop", MAX_STOPS) if body.get("stop") else []
    streaming = body.get("stream_options")
    return CompletionOptions(
        decoding,
        number(body, "n", 1, 1, MAX_OUTPUTS),
        max_tokens,
        [stop for stop in stops if stop],
        _boolean(body, "stream"),
        isinstance(streaming, dict) and _boolean(streaming, "include_usage"),
        _boolean(body, "echo"),
    )


def _decoding(body: Body, defaults: Decoding) -> Decoding:
    """A request that asks for sampling overrides a default beam search, and vice versa."""
    temperature = number(body, "temperature", None, 0.0, 100.0)
    top_p = number(body, "top_p", defaults.top_p, 0.0, 1.0)
    top_k = max(number(body, "top_k", defaults.top_k, -1, 2**31), 0)
    sets_top_k = top_k not in (0, defaults.top_k)
    beam = number(body, "beam", 1 if temperature or sets_top_k else defaults.beam, 1, MAX_BEAM)
    if beam > 1 and (temperature or sets_top_k):
        sampler = "temperature" if temperature else "top_k"
        raise RequestError(f"searches, and `{sampler}` samples; keep one", "beam")
    if temperature is None and beam == 1:
        temperature = defaults.temperature
        if not temperature and (sets_top_k or top_p < defaults.top_p):
            temperature = 1.0
    if temperature is None or temperature < MIN_TEMPERATURE or top_p == 0:
        temperature, top_k, top_p = 0.0, 0, 1.0
    max_repeats = defaults.max_repeats
    if max_repeats == usual_repeats(defaults.temperature):  # --maxRepeats was left at its default.
        max_repeats = usual_repeats(temperature)
    seed = secrets.randbits(31) if defaults.seed == RANDOM_SEED else defaults.seed
    return replace(
        defaults,
        length=defaults.length if beam > 1 else max(MAX_TOKENS, defaults.length),
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        beam=beam,
        max_repeats=max_repeats,
        seed=number(body, "seed", seed, -(2**63), 2**64) % 2**31,
    )


def chat_prompt(body: Body, context: int) -> str:
    """Returns the newest `context` turns, a line each. The model has no use for a system prompt."""
    messages = body.get("messages")
    if not isinstance(messages, list) or not all(isinstance(item, dict) for item in messages):
        raise RequestError("must be a list of objects, each with a role and a content", "messages")
    if any(message.get("role") not in ROLES for message in messages):
        raise RequestError(f"a role must be one of {', '.join(ROLES)}", "messages")
    turns = [
        (role, " ".join(reversed([text for _, text in group])))
        for role, group in itertools.groupby(_newest_first(messages), lambda message: message[0])
    ]
    if not turns or turns[0][0] != "user":
        raise RequestError("must end with some text of the user's", "messages")
    return _checked("\n".join(text for _, text in reversed(turns[:context])), "messages")


def _newest_first(messages: list[Body]) -> Iterator[tuple[str, str]]:
    """Yields roles and texts. Only the newest can be an error, since clients resend the others.

    In the older ones whatever is not text is skipped, and the first that is too long ends the list.
    """
    capacity, is_newest = MAX_CHARACTERS, True
    for message in reversed(messages):
        if message["role"] not in SPEAKERS:
            continue
        content = message.get("content") or ""
        parts = content if isinstance(content, list) else [{"text": content}]
        values = [part.get("text") if isinstance(part, dict) else None for part in parts]
        strings = [value for value in values if isinstance(value, str)]
        if is_newest and len(strings) < len(parts):
            raise RequestError("a content must be text", "messages")
        if text := " ".join(" ".join(strings).split()):
            if len(text) > capacity and not is_newest:
                return
            yield message["role"], text
            capacity -= len(text) + 1
            is_newest = False


def input_list(body: Body, max_count: int = MAX_OUTPUTS) -> list[Any]:
    """Returns the items of `input`. A text, or a flat list of numbers, is a single item."""
    value = body.get("input")
    is_flat = isinstance(value, list) and value and not isinstance(value[0], str | list)
    if isinstance(value, str) or is_flat:
        return [value]
    if not (isinstance(value, list) and 1 <= len(value) <= max_count):
        raise RequestError(f"must be one input, or a list of 1 to {max_count:,}", "input")
    return value


def parse_inputs(model: ExampleModel, items: Sequence[Any]) -> ParsedInputs:
    """Rejects what the model cannot read, before it can fail a batch that other clients share."""
    values, notes = [], []
    if isinstance(model, GeneratingModel) or isinstance(model.preprocessor.inputs, LexiconInputs):
        _reject_token_ids(items, "input")
    for position, item in enumerate(items, 1):
        try:
            value = model.parse(item)
        except BadInput as error:
            raise RequestError(str(error), "input") from None
        text = _checked(str(value), "input")
        if isinstance(value, str):
            value = type(value)(text)  # A sentence that came as a list of words stays `Words`.
        values.append(value)
        if note := model.note(value):
            notes.append(f"input {position}: {note}" if len(items) > 1 else note)
    return ParsedInputs(values, list(map(len, values)), sum(map(model.length, values)), notes)


def base64_files(items: Sequence[Any]) -> list[bytes]:
    """Decodes each item, which may be broken into lines."""
    if all(isinstance(item, str) for item in items):
        with suppress(ValueError):
            return [base64.b64decode("".join(item.split()), validate=True) for item in items]
    raise RequestError("must be a clip's bytes in base64; the server opens no path or URL", "input")


def _reject_token_ids(items: Sequence[Any], name: str) -> None:
    """OpenAI's API takes ids in place of a text, but they are those of its own tokenizer."""
    for item in items:
        if isinstance(item, list) and item and all(type(token) is int for token in item):
            raise RequestError(
                "holds token ids, but this model has a tokenizer of its own; send text. In "
                "LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False",
                name,
            )


def table(body: Body, names: Sequence[str]) -> bytes:
    """Returns `input` as the content of a CSV or JSON Lines file. `names` are for bare values."""

    def record(row: Any) -> Body:
        if isinstance(row, dict):
            return row
        values = row if isinstance(row, list) else [row]
        if len(values) != len(names):
            raise RequestError(f"needs one value in each row for {', '.join(names)}", "input")
        return dict(zip(names, values, strict=True))

    rows = body.get("input")
    if isinstance(rows, str) and rows.strip():
        return rows.encode(errors="replace")
    if isinstance(rows, list) and rows:
        return "\n".join(json.dumps(record(row)) for row in rows).encode()
    raise RequestError("must be a table: CSV text, or a list of rows or of numbers", "input")


def forecast_options(body: Body) -> tuple[tuple[float, ...] | None, tuple[str, ...] | None]:
    """Returns the `level` and the `series` to forecast. Each may be one value or a list."""
    series = None if body.get("series") is None else tuple(_texts(body, "series", MAX_SERIES))
    level = body.get("level")
    if level is None:
        return None, series
    try:
        return checked_levels(level if isinstance(level, list) else [level]), series
    except ValueError as error:
        raise RequestError(str(error), "level") from None


def prompts(body: Body) -> list[str]:
    value = body.get("prompt")
    if isinstance(value, list):
        _reject_token_ids([value, *value], "prompt")
    return [""] if value is None else _texts(body, "prompt", MAX_OUTPUTS)


def _texts(body: Body, name: str, max_count: int) -> list[str]:
    value = body.get(name)
    values = value if isinstance(value, list) else [value]
    strings = [text for text in values if isinstance(text, str)]
    if strings != values or not 1 <= len(strings) <= max_count:
        raise RequestError(f"must be a string, or a list of 1 to {max_count} strings", name)
    return [_checked(text, name) for text in strings]


def number(body: Body, name: str, default: Any, low: float, high: float) -> Any:
    """Reads a number from `low` to `high`. It must be an integer if `low` is one."""
    value = body.get(name)
    if value is None:
        return default
    if type(value) not in (int, type(low)) or not low <= value <= high:
        kind = "whole number" if isinstance(low, int) else "number"
        raise RequestError(f"must be a {kind} from {int(low):,} to {int(high):,}", name)
    return type(low)(value)


def _boolean(body: Body, name: str) -> bool:
    if not isinstance(body.get(name), bool | None):
        raise RequestError("must be true or false", name)
    return bool(body.get(name))


def _checked(text: str, name: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise RequestError(f"the text is longer than {MAX_CHARACTERS:,} characters", name)
    return text.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair.

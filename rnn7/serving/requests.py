"""Reads and checks the bodies of requests, which are in OpenAI's shape."""

import itertools
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from rnn7.inference.generation import usual_repeats
from rnn7.models.settings import Decoding

Body = dict[str, Any]

MOST_TOKENS, MOST_CHARACTERS, MOST_OUTPUTS, WIDEST_BEAM = 4096, 2**15, 128, 16
FRESH = -1  # as the default seed: each request gets one of its own
SPEAKERS, UNHEARD = ("user", "assistant"), ("system", "developer", "tool", "function")
# What cannot be obeyed is refused, unless it asks for nothing.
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
ONE_WHOLE_OUTPUT: Body = {"n": (1,), "stop": ("", []), "stream": (False,), "echo": (False,)}
NO_DECODING = dict.fromkeys(("temperature", "top_p", "top_k", "beam", "seed", "max_tokens"), ())


class Refusal(Exception):
    def __init__(self, message: str, param: str | None = None, status: int = 400) -> None:
        super().__init__(f"{param}: {message}" if param else message)
        self.param, self.status = param, status


class Options(NamedTuple):
    decoding: Decoding
    outputs: int  # for each prompt
    most_tokens: int
    stops: list[str]
    stream: bool
    with_usage: bool
    echo: bool


def refuse(body: Body, neutrals: Mapping[str, tuple[Any, ...]]) -> None:
    """Each of these fields, unless it has one of its neutral values."""
    for name, neutral in neutrals.items():
        if body.get(name) not in (None, *neutral):
            raise Refusal("is not supported; leave it out", name)


def options(body: Body, defaults: Decoding) -> Options:
    refuse(body, UNSUPPORTED)
    temperature = number(body, "temperature", None, 0.0, 100.0)
    top_p = number(body, "top_p", defaults.top_p, 0.0, 1.0)
    top_k = max(number(body, "top_k", defaults.top_k, -1, 2**31), 0)
    own_top_k = top_k not in (0, defaults.top_k)
    sampler = "temperature" if temperature else "top_k" if own_top_k else None
    beam = number(body, "beam", 1 if sampler else defaults.beam, 1, WIDEST_BEAM)
    if beam > 1 and sampler:
        raise Refusal(f"searches, and `{sampler}` samples; keep one", "beam")
    if temperature is None:
        asks_to_sample = own_top_k or top_p < defaults.top_p
        temperature = 0.0 if beam > 1 else defaults.temperature or float(asks_to_sample)
    temperature = temperature if temperature >= 1e-4 and top_p else 0.0
    seed = secrets.randbits(31) if defaults.seed == FRESH else defaults.seed
    repeats = defaults.max_repeats
    if repeats == usual_repeats(defaults.temperature):  # so it follows the request's temperature
        repeats = usual_repeats(temperature)
    decoding = replace(
        defaults,
        length=defaults.length if beam > 1 else max(MOST_TOKENS, defaults.length),
        temperature=temperature,
        top_k=top_k if temperature else 0,
        top_p=top_p if temperature else 1.0,
        beam=beam,
        max_repeats=repeats,
        seed=number(body, "seed", seed, -(2**63), 2**64) % 2**31,
    )
    most = number(body, "max_tokens", defaults.length, 1, 2**31)
    most = number(body, "max_completion_tokens", most, 1, 2**31)
    stops = texts(body, "stop", 16) if body.get("stop") else []
    streaming = body.get("stream_options")
    return Options(
        decoding,
        number(body, "n", 1, 1, MOST_OUTPUTS),
        most,
        list(filter(None, stops)),
        boolean(body, "stream"),
        isinstance(streaming, dict) and boolean(streaming, "include_usage"),
        boolean(body, "echo"),
    )


def chat_prompt(body: Body, context: int) -> str:
    """The newest turns, a line each. The model has no use for a system prompt."""
    messages = body.get("messages")
    if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
        raise Refusal("must be a list of objects, each with a role and a content", "messages")
    if any(each.get("role") not in SPEAKERS + UNHEARD for each in messages):
        raise Refusal(f"a role must be one of {', '.join(SPEAKERS + UNHEARD)}", "messages")
    turns = [
        (role, " ".join(reversed([text for _, text in group])))
        for role, group in itertools.groupby(_newest_first(messages), lambda each: each[0])
    ]
    if not turns or turns[0][0] != "user":
        raise Refusal("must end with some text of the user's", "messages")
    return checked_text("\n".join(text for _, text in reversed(turns[:context])), "messages")


def texts(body: Body, name: str, most: int = MOST_OUTPUTS) -> list[str]:
    found = [value] if isinstance(value := body.get(name), str) else value
    if not (isinstance(found, list) and 0 < len(found) <= most) or {*map(type, found)} != {str}:
        raise Refusal(f"must be a string, or a list of 1 to {most} strings", name)
    return [checked_text(each, name) for each in found]


def number(body: Body, name: str, default: Any, least: float, most: float) -> Any:
    """A whole one, if `least` is."""
    if (value := body.get(name)) is None:
        return default
    if type(value) not in (int, type(least)) or not least <= value <= most:
        kind = "whole number" if isinstance(least, int) else "number"
        raise Refusal(f"must be a {kind} from {int(least):,} to {int(most):,}", name)
    return type(least)(value)


def boolean(body: Body, name: str) -> bool:
    if not isinstance(value := body.get(name), bool | None):
        raise Refusal("must be true or false", name)
    return bool(value)


def _newest_first(messages: list[Body]) -> Iterator[tuple[str, str]]:
    """Roles and texts. Only the newest can be at fault, for a client sends the others ever after.

    Of those, what is no text is passed over, and the first that does not fit ends the context.
    """
    room, is_newest = MOST_CHARACTERS, True
    for message in (each for each in reversed(messages) if each["role"] in SPEAKERS):
        content = message.get("content") or ""
        parts = content if isinstance(content, list) else [{"text": content}]
        found = [each.get("text") if isinstance(each, dict) else None for each in parts]
        if is_newest and not all(isinstance(each, str) for each in found):
            raise Refusal("a content must be text", "messages")
        if text := " ".join(" ".join(each for each in found if isinstance(each, str)).split()):
            if len(text) > room and not is_newest:
                return
            yield message["role"], text
            room, is_newest = room - len(text) - 1, False


def checked_text(text: str, name: str) -> str:
    if len(text) > MOST_CHARACTERS:
        raise Refusal(f"is longer than {MOST_CHARACTERS:,} characters", name)
    return text.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair

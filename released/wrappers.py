"""Lets living functions and classes take released calls, and heed released subclasses.

Each wraps its target while that module is being imported, so it imports ours only when called.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from types import FunctionType
from typing import Any

Function = Callable[..., Any]

CODEC = "vocabulary max_length first_sentence context never_empty copies_unknown".split()
READING = (
    "encoding columns columns_used formats skipped first_skipped format languages reply_as context "
    "keep_empty speakers has_assistant unused_columns unused_files class_folders"
).split()


def with_token_fields(function: Function) -> Function:
    """Every batch was of tokens, so no caller named its `fields`."""
    place = list(inspect.signature(function).parameters).index("fields")

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) <= place and "fields" not in keywords:
            from data.batch import SLOTS, TOKENS

            keywords["fields"] = TOKENS | SLOTS
        return function(*arguments, **keywords)

    return call


def on_jax(function: Function) -> Function:
    """There was no other back end."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if "backend" not in keywords:
            from models.jax_backend import JAX

            keywords["backend"] = JAX
        return function(*arguments, **keywords)

    return call


def model_config(init: Function) -> Function:
    """It held the fields of a text's codec."""

    def call(self: Any, task: str, architecture: Any, *rest: Any, **fields: Any) -> None:
        from tasks.from_text import TargetCodec
        from tasks.text import TextCodec

        if len(rest) == 1 and not fields:
            return init(self, task, architecture, *rest)
        codec = fields.pop("codec", None)
        fields |= zip(CODEC, rest, strict=False)
        if codec is None:
            codec = (TargetCodec if fields["vocabulary"].labels else TextCodec)(**fields)
        return init(self, task, architecture, replace(codec, **fields) if fields else codec)

    return _taking(call, ["task", "architecture", *CODEC, "codec"])


def reading(init: Function) -> Function:
    """It held the fields of its report."""

    def call(self: Any, *arguments: Any, **fields: Any) -> None:
        fields |= zip(READING, arguments, strict=False)
        init(
            self, **{name: fields.pop(name) for name in self.__dataclass_fields__ if name in fields}
        )
        self.report = replace(self.report, **fields) if fields else self.report

    return _taking(call, [*READING, "report"])


def _taking(method: Any, names: list[str]) -> Function:
    """For `help` and `inspect`."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind, default=None) for name in ("self", *names)]
    method.__signature__ = inspect.Signature(parameters)
    return method


def generating_task(kind: Any) -> Any:
    """`prompt_grid` was `context`. A subclass that defines either has both."""

    def init_subclass(subclass: Any) -> None:
        if method := vars(subclass).get("context") or vars(subclass).get("prompt_grid"):
            subclass.context = subclass.prompt_grid = method
        super(kind, subclass).__init_subclass__()

    kind.__init_subclass__, kind.context = classmethod(init_subclass), kind.prompt_grid
    return kind


def decoding_for(function: Function) -> Function:
    """A task that did not decode had settings for it all the same."""

    @functools.wraps(function)
    def call(config: Any, settings: Any) -> Any:
        from system.errors import BadInput
        from tasks.registry import TASKS

        if getattr(TASKS[config.task], "decodes", True):
            return function(config, settings)
        if flags := [each for each in settings.decoding_flags if each != "nBest"]:
            raise BadInput(f"--{flags[0]}: --task {config.task} decodes nothing; leave it out")
        return replace(function(config, replace(settings, n_best=1)), n_best=settings.n_best)

    return call


def _heeding(hook: str) -> Callable[[Function], Callable[[Function], Function]]:
    """A task could override `hook`. If it has, the decorated function stands for the living one."""

    def decorate(instead: Function) -> Callable[[Function], Function]:
        def wrap(function: Function) -> Function:
            @functools.wraps(function)
            def call(model: Any, *arguments: Any, **keywords: Any) -> Any:
                overrides = isinstance(inspect.getattr_static(model.task, hook, None), FunctionType)
                return (instead if overrides else function)(model, *arguments, **keywords)

            return call

        return wrap

    return decorate


@_heeding("interact")
def interact(model: Any, settings: Any) -> None:
    model.task.interact(model, model.decoding(settings), settings)


@_heeding("measure")
def measure(model: Any, examples: Any, settings: Any) -> Any:
    return model.task.measure(model, examples, model.decoding(settings))


@_heeding("scores")
def score(model: Any, examples: Any) -> Any:
    from inference.model import Score

    return [Score(*each) for each in model.task.scores(model, examples)]


@_heeding("outputs")
def generate_all(model: Any, prompts: Any, decoding: Any, turns: Any = None) -> Any:
    from released.text import generate_all

    return generate_all(model, prompts, decoding, turns)

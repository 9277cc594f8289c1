"""The scripts' work as functions. Keywords are flags, and go through the scripts' own checks."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import jax

import flags.evaluate
import inference.model
from devices.hardware import Hardware, attach
from flags.device import ONE_DEVICE
from flags.kinds import Flag
from flags.parsing import Script
from inference import evaluate, loading, model_file
from inference.predicting import PredictingModel
from system import errors
from system.errors import BadInput, Diverged, Failure, Unavailable
from system.signals import StopRequest

__all__ = [
    "BadInput",
    "Diverged",
    "Failure",
    "Model",
    "Run",
    "Score",
    "Unavailable",
    "load",
    "train",
]

PathLike = str | os.PathLike[str]
LOAD_FLAGS = [flag for flag in ONE_DEVICE if flag.name != "logDevicePlacement"]
TEST_FLAGS = [
    flag
    for flag in flags.evaluate.SCRIPT.flags.values()
    if flag in flags.evaluate.DECODING or flag.needs is flags.evaluate.SCORING
]


@dataclass(frozen=True)
class Run:
    path: Path
    summary: dict[str, Any]
    metrics: list[dict[str, Any]]

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Score:
    logprob: float  # in nats
    tokens: int  # the end token included


def train(**keywords: Any) -> Run:
    """Does what train.py does with these flags."""
    import flags.train  # here, so that a program that only uses a model loads no training
    from flags import train_flags
    from training import corpus
    from training.fit import fit

    with _explained():
        started = time.monotonic()
        arguments = _arguments(train_flags.SCRIPT, keywords)
        settings = flags.train.parse(arguments, model_file.flags_of, owns_process=False)
        if settings.dry_run:
            data = corpus.read(settings.task, dry_run=True)
            return Run(Path(os.devnull), data.facts(), [])
        hardware = attach(settings.device)
        with _on(hardware):
            folder = fit(
                settings.task,
                settings.training,
                settings.flag_file,
                hardware,
                lambda: nullcontext(StopRequest()),  # signals are the program's to handle
                started,
            )
        return Run(folder.path, folder.read_summary(), folder.read_metrics())


def load(model: PathLike | None = None, **keywords: Any) -> "Model":
    """Opens whatever eval.py's --model takes. The keywords are its device flags."""
    with _explained():
        script = flags.evaluate.SCRIPT
        arguments = _arguments(script, keywords, LOAD_FLAGS) + _arguments(script, {"model": model})
        request, settings = flags.evaluate.parse(arguments)
        file, hardware = model_file.read(settings.model), attach(request)
        with _on(hardware):
            return Model(loading.load(file, hardware.precision, hardware.kernel), hardware)


class Model:
    """A trained model, as `load` returns it."""

    def __init__(self, model: inference.model.Model, hardware: Hardware) -> None:
        self._model, self._hardware = model, hardware
        self.task: str = model.task.name

    @overload
    def generate(self, prompt: str = "", **keywords: Any) -> str: ...

    @overload
    def generate(self, prompt: list[str] | tuple[str, ...], **keywords: Any) -> list[str]: ...

    def generate(self, prompt: str | Iterable[str] = "", **keywords: Any) -> str | list[str]:
        """What eval.py prints for a prompt, or for each of a list, with these decoding flags."""
        prompts = [prompt] if isinstance(prompt, str) else _listed(prompt, "generate")
        if not all(isinstance(each, str) for each in prompts):
            raise BadInput("generate: give a str, or a list of them")
        arguments = _arguments(flags.evaluate.SCRIPT, keywords, flags.evaluate.DECODING)
        settings = flags.evaluate.parse(arguments)[1]
        with _explained(), _on(self._hardware):
            found = self._model.answers(prompts, settings)
        outputs = ["\n".join(each) for each in found]
        return outputs[0] if isinstance(prompt, str) else outputs

    def predict(self, inputs: Iterable[str]) -> list[Any]:
        """The best output for each of a list: a label, a number or a text."""
        texts = _listed(inputs, "predict")
        if not all(isinstance(each, str) for each in texts):
            raise BadInput("predict: give a list of str")
        if not isinstance(self._model, PredictingModel):
            return self.generate(texts)
        with _explained(), _on(self._hardware):
            return [each[0].value for each in self._model.predict(texts)]

    def score(self, examples: Iterable[str | Sequence[str]]) -> list[Score]:
        """A score for each (prompt, reply) or, with a language model, for each text."""
        fields, rows = self._model.task.fields, []
        for each in _listed(examples, "score"):
            texts = tuple(each) if isinstance(each, list | tuple) else (each,)
            if len(texts) != len(fields) or not all(isinstance(text, str) for text in texts):
                wanted = f"({', '.join(fields)})" if len(fields) > 1 else "str"
                raise BadInput(f"score: {each!r:.60} does not fit; give a list of {wanted}")
            rows.append(texts)
        with _explained(), _on(self._hardware):
            return [Score(each.logprob, each.tokens) for each in self._model.score(rows)]

    def test(self, path: PathLike, **keywords: Any) -> dict[str, Any]:
        """What eval.py's --test prints. The keywords are its decoding and reading flags."""
        script = flags.evaluate.SCRIPT
        arguments = _arguments(script, keywords, TEST_FLAGS) + _arguments(script, {"test": path})
        settings = flags.evaluate.parse(arguments)[1]
        with _explained(), _on(self._hardware):
            return evaluate.test(self._model, settings)

    def export(self, path: PathLike) -> None:
        """Writes the model as ONNX."""
        with _explained():
            self._model.export(Path(path).expanduser())


def _listed(values: Any, method: str) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise BadInput(f"{method}: {values!r:.60} is not a list; give a list")
    return list(values)


def _arguments(
    script: Script, keywords: Mapping[str, Any], allowed: Sequence[Flag] | None = None
) -> list[str]:
    """The command line that the keywords stand for. None leaves a flag at its default."""
    arguments = []
    for name, value in keywords.items():
        flag = script.flags.get(name)
        if flag and allowed is not None and flag not in allowed:
            names = ", ".join(each.name for each in allowed)
            raise BadInput(f"{name}: is not a keyword here; those are {names}")
        if flag is None:
            arguments.append(f"--{name}=?")  # for the script to refuse, with its advice
        elif flag.parse is None and isinstance(value, bool):
            arguments.append(f"--{name}" if value else f"--no{name}")
        elif value is not None:
            if not (text := _text(value)):
                raise BadInput(f"--{name}: needs a value")
            arguments.append(f"--{name}={text}")
    return arguments


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{key}:{each}" for key, each in value.items())
    if isinstance(value, list | tuple):
        return ",".join(map(_text, value))
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


@contextmanager
def _explained() -> Iterator[None]:
    """Raises what a script would report as a message, such as a missing file, as a Failure."""
    try:
        yield
    except Exception as error:
        if (failure := errors.explain(error)) is None or failure is error:
            raise
        raise failure from error


@contextmanager
def _on(hardware: Hardware) -> Iterator[None]:
    """JAX's settings for this thread alone, and only for a while."""
    with jax.default_device(hardware.devices[0]), jax.enable_x64(False):
        yield

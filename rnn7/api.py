"""The scripts' work as functions. Keywords are flags, and go through the scripts' own checks."""

import io
import os
import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from rnn7.data.files import Document
from rnn7.data.readers import inputs as input_rows
from rnn7.data.reading import Reading
from rnn7.data.records import memory
from rnn7.data.series import cases
from rnn7.data.series.frequency import COUNT
from rnn7.data.sources import IN_MEMORY
from rnn7.data.splitter import Words
from rnn7.devices.runtime import Runtime, open_runtime
from rnn7.devices.settings import Request
from rnn7.flags import evaluate as eval_flags
from rnn7.flags.device import ONE_DEVICE
from rnn7.flags.kinds import Flag
from rnn7.flags.parsing import Script
from rnn7.following import Caller, EpochCallback
from rnn7.inference import evaluate, loading, model_file
from rnn7.inference.forecasting import COLUMNS, ForecastingModel
from rnn7.inference.model import Model as InnerModel
from rnn7.inference.predicting import PredictingModel
from rnn7.storage.export_folder import Files
from rnn7.system import callbacks, errors
from rnn7.system.errors import BadInput, Diverged, Failure, Unavailable
from rnn7.system.signals import StopRequest
from rnn7.tasks.from_series import CaseCodec
from rnn7.tasks.registry import TASKS

if TYPE_CHECKING:
    from rnn7.devices.hardware import Hardware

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
    for flag in eval_flags.SCRIPT.flags.values()
    if flag in eval_flags.DECODING or flag.needs in (eval_flags.SCORING, eval_flags.TESTING)
]


@dataclass(frozen=True)
class Run:
    path: Path
    summary: dict[str, Any]
    metrics: list[dict[str, Any]]

    def __fspath__(self) -> str:
        return str(self.path)

    def plot(self) -> Any:
        """A Matplotlib figure of the losses and the rate, as compare.py draws them."""
        from rnn7.sweeps.plot import curves
        from rnn7.sweeps.runs import find_runs

        with _explained():
            figure = curves(find_runs([self.path]))

        def png() -> bytes:
            figure.savefig(file := io.BytesIO(), format="png")
            return file.getvalue()

        figure._repr_png_ = png  # a notebook shows it, even one that has not imported pyplot
        return figure


@dataclass(frozen=True)
class Score:
    logprob: float  # in nats
    tokens: int  # the end token included


def train(*, quiet: bool = False, callback: EpochCallback | None = None, **keywords: Any) -> Run:
    """Does what train.py does with these flags. `callback` is given each epoch's metrics."""
    with _explained():  # here, so that a program that only uses a model loads no training
        from rnn7.flags import train as train_flags
        from rnn7.flags import train_options
        from rnn7.training.fit import fit
        from rnn7.training.reading import read_dataset

    started, caller = time.monotonic(), Caller(quiet, callback)
    with _explained(), callbacks.using(caller), closing(caller):
        held = {name: it for name in IN_MEMORY if not _is_path(it := keywords.get(name))}
        arguments = _arguments(train_options.SCRIPT, keywords | {it: IN_MEMORY[it] for it in held})
        settings = train_flags.parse(arguments, owns_process=False)
        task = settings.task
        documents = [_document(held[name], name, task.task, keywords) for name in held]
        reading = replace(task.data, in_memory={each.path: each for each in documents})
        settings = replace(settings, task=replace(task, data=reading))
        caller.wants_results |= settings.dry_run and not quiet
        data = read_dataset(settings.task, settings.dry_run)
        settings = train_flags.apply_auto_recipe(settings, data)
        if settings.dry_run:
            return Run(Path(os.devnull), data.facts(), [])
        hardware = _attach(settings.device)
        with hardware.as_default():
            folder = fit(
                settings.task,
                data,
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
        script = eval_flags.SCRIPT
        arguments = _arguments(script, keywords, LOAD_FLAGS) + _arguments(script, {"model": model})
        request, settings = eval_flags.parse(arguments)
        file = model_file.read(settings.model)
        hardware = open_runtime(request) if file.exported else _attach(request)
        with hardware.as_default():
            return Model(loading.load_on(file, hardware), hardware, file.exported)


class Model:
    """A trained model, as `load` returns it."""

    def __init__(
        self,
        model: InnerModel,
        hardware: "Hardware | Runtime",
        exported: Files | None = None,
    ) -> None:
        self._model, self._hardware, self._exported = model, hardware, exported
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
        arguments = _arguments(eval_flags.SCRIPT, keywords, eval_flags.DECODING)
        settings = eval_flags.parse(arguments)[1]
        with _explained(), self._hardware.as_default():
            found = self._model.answers(prompts, settings)
        outputs = ["\n".join(each) for each in found]
        return outputs[0] if isinstance(prompt, str) else outputs

    @property
    def labels(self) -> list[str]:
        """A classifier's, in the order of `predict_proba`."""
        return list(self._classifier("labels").labels)

    def predict(self, inputs: Any) -> Any:
        """The best output for each text: a label, a list of labels or tags, a number or a text.

        A forecaster takes a table or a path, and gives a DataFrame.
        """
        if isinstance(self._model, ForecastingModel):
            return self._forecast(self._model, inputs)
        texts = self._texts(inputs, "predict")
        if not isinstance(self._model, PredictingModel):
            return self.generate(texts)
        with _explained(), self._hardware.as_default():
            return self._model.values(texts)

    def predict_proba(self, inputs: Any) -> np.ndarray:
        """[N, classes]."""
        model, texts = self._classifier("predict_proba"), self._texts(inputs, "predict_proba")
        with _explained(), self._hardware.as_default():
            return model.probabilities(texts)

    def embed(self, inputs: Any) -> np.ndarray:
        """[N, H]: what the network has made of each text."""
        texts = self._texts(inputs, "embed")
        with _explained(), self._hardware.as_default():
            return self._model.embed(texts)

    def score(self, examples: Iterable[str | Sequence[str]]) -> list[Score]:
        """A score for each (prompt, reply) or, with a language model, for each text."""
        fields, rows = self._model.task.fields, []
        for each in _listed(examples, "score"):
            texts = tuple(each) if isinstance(each, list | tuple) else (each,)
            if fields[0] == "words":  # a tagger's are split already
                texts = tuple(
                    Words.of(it.split()) if isinstance(it, str) else _words(it) for it in texts
                )
            if len(texts) != len(fields) or not all(isinstance(text, str) for text in texts):
                wanted = f"({', '.join(fields)})" if len(fields) > 1 else "str"
                raise BadInput(f"score: {each!r:.60} does not fit; give a list of {wanted}")
            rows.append(texts)
        with _explained(), self._hardware.as_default():
            return [Score(each.logprob, each.tokens) for each in self._model.score(rows)]

    def test(self, path: Any, *, quiet: bool = False, **keywords: Any) -> dict[str, Any]:
        """What eval.py's --test prints, of a path or of data in memory, with these flags."""
        script = eval_flags.SCRIPT
        data = None if _is_path(path) else _document(path, "testData", self.task, keywords)
        arguments = _arguments(script, keywords, TEST_FLAGS)
        arguments += _arguments(script, {"test": data.path if data else path})
        settings = eval_flags.parse(arguments)[1]
        with _explained(), self._hardware.as_default(), callbacks.using(Caller(quiet)):
            return evaluate.test(self._model, settings, data)

    def export(self, path: PathLike) -> None:
        """Does what eval.py's --export does."""
        text = os.path.expanduser(os.fspath(path))
        with _explained():
            self._model.export(Path(text), eval_flags.names_a_folder(text))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds a model file or an export's files, so it opens wherever they would."""
        if self._exported:
            return _unpickled, ({name: bytes(each) for name, each in self._exported.items()},)
        from rnn7.storage import archive, trees

        weights = trees.named({"params": self._model.params})
        arrays = {name: np.asarray(each) for name, each in weights.items()}
        with tempfile.TemporaryDirectory() as folder:
            archive.write(file := Path(folder, "model"), arrays, self._model.config.file_header())
            return _unpickled, (file.read_bytes(),)

    def _forecast(self, model: ForecastingModel, data: Any) -> Any:
        pandas, reading = errors.extra("pandas", "forecast", "A forecast"), Reading()
        source = (
            Path(data) if _is_path(data) and data else memory.document(data, "predict", ("series",))
        )
        with _explained(), self._hardware.as_default(), callbacks.using(Caller(quiet=True)):
            panel = model.read(model.documents(source, reading), reading)
            frame = pandas.DataFrame(model.forecast(panel).rows(), columns=COLUMNS)
        convert = pandas.to_numeric if panel.clock.unit == COUNT else pandas.to_datetime
        return frame.assign(time=convert(frame["time"]))

    def _classifier(self, member: str) -> PredictingModel:
        if not (isinstance(self._model, PredictingModel) and self._model.labels):
            raise BadInput(f"{member}: a model of --task {self.task} has no classes")
        return self._model

    def _texts(self, inputs: Any, method: str) -> list[str]:
        """From a list of them, or the text column of a table. A tagger takes lists of words too."""
        field, is_table = (
            self._model.task.fields[0],
            hasattr(inputs, "columns") or isinstance(inputs, Mapping),
        )
        items = [] if is_table else _listed(inputs, method)
        if is_table or any(isinstance(each, Mapping) for each in items):
            document = memory.document(items or inputs, method, ())
            items = [each.text for each in input_rows.rows(document, field, Reading())]
        texts = [_words(each) if field == "words" else each for each in items]
        if isinstance(self._model.config.codec, CaseCodec):
            texts = [
                it if isinstance(it, str) else cases.text_of(np.array(it, float).tolist())
                for it in items
            ]
        if wrong := [each for each in texts if not isinstance(each, str)]:
            raise BadInput(f"{method}: {wrong[0]!r:.40} is no text; give a list of str")
        if notes := list(filter(None, self._model.notes(texts))):
            warnings.warn(
                f"{len(notes):,} inputs are cut or nearly all unknown; in one, {notes[0]}",
                stacklevel=3,
            )
        return texts


def _words(value: Any) -> Any:
    is_split = isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)
    return Words.of(value) if is_split else value


def _unpickled(content: bytes | dict[str, bytes]) -> Model:
    """Pickles name this function, so it must stay."""
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(content, bytes):
            (file := Path(folder, "model")).write_bytes(content)
            return load(file)
        for name, each in content.items():
            Path(folder, name).write_bytes(each)
        return load(folder)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | None)


def _document(data: Any, name: str, task: str, keywords: Mapping[str, Any]) -> Document:
    """For data in memory."""
    if given := [each for each in ("format", "encoding", "languages") if keywords.get(each)]:
        raise BadInput(f"{given[0]}: is for files, and {name} is in memory; leave it out")
    return replace(memory.document(data, name, TASKS[task].fields), path=IN_MEMORY[name])


def _listed(values: Any, method: str) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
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


def _attach(request: Request) -> "Hardware":
    from rnn7.devices.hardware import attach  # it imports JAX, which an exported model does without

    return attach(request)

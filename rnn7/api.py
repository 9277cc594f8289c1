"""The scripts' work as functions. Keywords are flags, and go through the scripts' own checks."""

import io
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from rnn7.data.files import Document, quoted
from rnn7.data.records import memory
from rnn7.data.series.frequency import COUNT
from rnn7.data.sources import IN_MEMORY
from rnn7.devices.runtime import Runtime, open_runtime
from rnn7.devices.settings import Request
from rnn7.flags import evaluate as eval_flags
from rnn7.flags.device import ONE_DEVICE
from rnn7.inference import loading, model_file, streaming
from rnn7.inference.export import export
from rnn7.inference.forecasting import ForecastingModel
from rnn7.inference.model import ExampleModel, Score
from rnn7.inference.model_file import ModelFile
from rnn7.inference.predicting import PredictingModel
from rnn7.inference.settings import EvalSettings
from rnn7.inference.signals import SignalModel
from rnn7.models.layer import Layer, register
from rnn7.progress import EpochCallback, ProgressReporter
from rnn7.system import callbacks, errors
from rnn7.system.errors import BadInput
from rnn7.system.signals import StopRequest
from rnn7.tasks.registry import TASKS
from rnn7.tasks.series_inputs import SeriesInputs
from rnn7.tasks.sound_inputs import SoundInputs

if TYPE_CHECKING:
    from rnn7.devices.hardware import Hardware

__all__ = ["Layer", "Model", "Run", "Score", "Stream", "load", "train"]

PathLike = str | os.PathLike[str]

EVAL = eval_flags.SCRIPT
LOAD_FLAGS = [flag for flag in ONE_DEVICE if flag.name != "logDevicePlacement"]
LOAD_FLAGS.append(EVAL.flags["plugin"])
TEST_FLAGS = [
    flag
    for flag in EVAL.flags.values()
    if flag in eval_flags.DECODING
    or flag.needs in (eval_flags.SCORING, eval_flags.TESTING, eval_flags.ONLY_TESTING)
]


@dataclass(frozen=True)
class Run:
    path: Path
    summary: dict[str, Any]
    metrics: list[dict[str, Any]]

    def __fspath__(self) -> str:
        return str(self.path)

    def plot(self) -> Any:
        """Returns a Matplotlib figure of the losses and the learning rate, as compare.py draws."""
        from rnn7.sweeps.plot import curves
        from rnn7.sweeps.runs import find_runs

        with _explaining_errors():
            figure = curves(find_runs([self.path]))

        def as_png() -> bytes:
            file = io.BytesIO()
            figure.savefig(file, format="png")
            return file.getvalue()

        figure._repr_png_ = as_png  # With this, a notebook shows it without importing pyplot.
        return figure


def train(
    *,
    quiet: bool = False,
    callback: EpochCallback | None = None,
    channelsFirst: bool | None = None,  # noqa: N803
    **keywords: Any,
) -> Run:
    """Does what train.py does with these flags. `callback` is given each epoch's metrics.

    `channelsFirst` says that each series in memory is [channels, steps], not [steps, channels].
    """
    with _explaining_errors():  # These are imported late, so that using a model loads no training.
        from rnn7.flags import train as train_flags
        from rnn7.flags.train_options import SCRIPT
        from rnn7.training.fit import fit
        from rnn7.training.reading import read_dataset

    started = time.monotonic()
    reporter = ProgressReporter(quiet, callback)
    with _explaining_errors(), callbacks.using(reporter), closing(reporter):
        in_memory = {name: keywords[name] for name in IN_MEMORY if not _is_path(keywords.get(name))}
        keywords |= {name: IN_MEMORY[name] for name in in_memory}
        if isinstance(keywords.get("cell"), type):
            keywords["cell"] = register(keywords["cell"])
        settings = train_flags.parse(SCRIPT.arguments_from(keywords), owns_process=False)
        task = settings.task
        if not in_memory:
            _refuse_axes_of_a_file(channelsFirst)
        documents = [
            _document(data, name, task.task, keywords, channelsFirst)
            for name, data in in_memory.items()
        ]
        data = replace(task.data, in_memory={document.path: document for document in documents})
        settings = replace(settings, task=replace(task, data=data))

        reporter.wants_results |= settings.dry_run and not quiet
        dataset = read_dataset(settings.task, settings.dry_run)
        _warn(reporter.cautions)
        settings = train_flags.apply_auto_recipe(settings, dataset)
        if settings.dry_run:
            return Run(Path(os.devnull), dataset.facts(), [])
        hardware = _attach(settings.device)
        with hardware.as_default():
            folder = fit(
                settings.task,
                dataset,
                settings.training,
                settings.flag_file,
                hardware,
                lambda: nullcontext(StopRequest()),  # Signals are left to the calling program.
                started,
            )
        return Run(folder.path, folder.read_summary(), folder.read_metrics())


def load(model: PathLike | None = None, **keywords: Any) -> "Model":
    """Opens whatever eval.py's --model takes. The keywords are its device flags, and `plugin`."""
    with _explaining_errors():
        arguments = EVAL.arguments_from(keywords, LOAD_FLAGS)
        arguments += EVAL.arguments_from({"model": model})
        request, settings = eval_flags.parse(arguments)
        file = model_file.read(settings.model)
        hardware = open_runtime(request) if file.exported else _attach(request)
        return Model(file, hardware, settings.plugin and settings.plugin.resolve())


class Model:
    """A trained model, as `load` returns it."""

    def __init__(
        self, file: ModelFile, hardware: "Hardware | Runtime", plugin: Path | None
    ) -> None:
        self._hardware, self._plugin = hardware, plugin
        with self._running():
            self._model = loading.load(file, hardware, plugin)
        self._file = replace(file, arrays={})  # The weights are kept only on their device.
        self.task: str = file.config.task

    @overload
    def generate(self, prompt: str = "", **keywords: Any) -> str: ...

    @overload
    def generate(self, prompt: list[str] | tuple[str, ...], **keywords: Any) -> list[str]: ...

    def generate(self, prompt: str | Iterable[str] = "", **keywords: Any) -> str | list[str]:
        """Returns what eval.py prints for a prompt, or for each of a list, with these flags."""
        prompts = [prompt] if isinstance(prompt, str) else _as_list(prompt, "generate")
        if not all(isinstance(text, str) for text in prompts):
            raise BadInput("generate: give a str, or a list of them")
        _, settings = eval_flags.parse(EVAL.arguments_from(keywords, eval_flags.DECODING))
        with self._running():
            answers = self._model.for_examples("generate").answers(prompts, settings)
        outputs = ["\n".join(best) for best in answers]
        return outputs[0] if isinstance(prompt, str) else outputs

    @property
    def labels(self) -> list[str]:
        """A classifier's classes, in the order of `predict_proba`."""
        return list(self._classifier("labels").targets.labels)

    def predict(
        self,
        inputs: Any,
        *,
        channelsFirst: bool | None = None,  # noqa: N803
        level: float | Sequence[float] | None = None,
        series: str | Sequence[str] | None = None,
    ) -> Any:
        """Returns the best output for each input: a label, labels or tags, a number or a text.

        A forecaster takes a table or a path, and returns a DataFrame; `level` and `series` are
        eval.py's flags. A signal model takes a table, a path or an array [rows, inputs], and
        returns an output for each row.
        """
        settings = EvalSettings()
        if level is not None or series is not None:
            keywords = {"level": level, "series": series, "predict": "-"}
            _, settings = eval_flags.parse(EVAL.arguments_from(keywords))
        with self._running():
            self._model.check(settings)
            if isinstance(self._model, ForecastingModel):
                _refuse_axes_of_a_file(channelsFirst)
                return _forecast(self._model, inputs, settings)
            if isinstance(self._model, SignalModel):
                _refuse_axes_of_a_file(channelsFirst)
                return self._model.targets.values(_signal_outputs(self._model, inputs))
            model = self._model.for_examples("predict")
            return model.values(_parse_inputs(model, inputs, "predict", channelsFirst))

    def predict_proba(self, inputs: Any, *, channelsFirst: bool | None = None) -> np.ndarray:  # noqa: N803
        """Returns a classifier's probabilities, as [N, classes]."""
        model = self._classifier("predict_proba")
        with self._running():
            if isinstance(model, SignalModel):
                _refuse_axes_of_a_file(channelsFirst)
                return _probabilities(_signal_outputs(model, inputs))
            return model.probabilities(_parse_inputs(model, inputs, "predict_proba", channelsFirst))

    def stream(self) -> "Stream":
        """Starts a recording that a signal model reads one row at a time."""
        return Stream(streaming.for_streaming(self._model, "stream"), self._running)

    def embed(self, inputs: Any, *, channelsFirst: bool | None = None) -> np.ndarray:  # noqa: N803
        """Returns [N, H]: what the network has made of each input."""
        model = self._model.for_examples("embed")
        with self._running():
            return model.embed(_parse_inputs(model, inputs, "embed", channelsFirst))

    def score(self, examples: Iterable[str | Sequence[str]]) -> list[Score]:
        """Scores each (prompt, reply), each (text, label) or, with a language model, each text."""
        model, parsed = self._model.for_examples("score"), []
        fields = model.task.fields
        for example in _as_list(examples, "score"):
            values = example if isinstance(example, list | tuple) else [example]
            if len(values) != len(fields):
                wanted = f"({', '.join(fields)})" if len(fields) > 1 else "str"
                raise BadInput(
                    f"score: {quoted(example, 60)} does not fit; give a list of {wanted}"
                )
            parsed.append(model.parse_example(values))
        with self._running():
            return model.score(parsed)

    def test(
        self,
        path: Any,
        *,
        quiet: bool = False,
        channelsFirst: bool | None = None,  # noqa: N803
        **keywords: Any,
    ) -> dict[str, Any]:
        """Returns what eval.py's --test prints, for a path or for data in memory."""
        reporter, document = ProgressReporter(quiet), None
        if _is_path(path):
            _refuse_axes_of_a_file(channelsFirst)
        else:
            with callbacks.using(reporter):
                document = _document(path, "testData", self.task, keywords, channelsFirst)
        arguments = EVAL.arguments_from(keywords, TEST_FLAGS)
        arguments += EVAL.arguments_from({"test": document.path if document else path})
        _, settings = eval_flags.parse(arguments)
        if settings.test is None:
            raise BadInput("--test: needs a file")
        with self._running(), callbacks.using(reporter):
            self._model.check(settings)
            metrics = self._model.test(document or settings.test, settings)
        _warn(reporter.cautions)
        return metrics

    def export(self, path: PathLike, quantize: str | None = None) -> None:
        """Does what eval.py's --export and --quantize do."""
        text = os.path.expanduser(os.fspath(path))
        with _explaining_errors():
            _, settings = eval_flags.parse(
                EVAL.arguments_from({"export": text, "quantize": quantize})
            )
            export(
                self._file_with_weights(), Path(text), settings.exports_folder, settings.quantize
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds a model file or an export's files, so it opens wherever they would."""
        file = self._file_with_weights()
        if file.exported:
            return _unpickled, ({name: bytes(content) for name, content in file.exported.items()},)
        from rnn7.storage import archive

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model")
            archive.write(path, file.arrays, file.config.file_header())
            return _unpickled, (path.read_bytes(), self._plugin)

    def _file_with_weights(self) -> ModelFile:
        if self._file.exported:
            return self._file
        from rnn7.storage import trees

        weights = trees.named({"params": self._model.params})
        return replace(self._file, arrays={name: np.asarray(a) for name, a in weights.items()})

    def _classifier(self, member: str) -> PredictingModel | SignalModel:
        model = self._model
        if not (isinstance(model, PredictingModel | SignalModel) and model.targets.labels):
            raise BadInput(f"{member}: a model of --task {self.task} has no classes")
        return model

    @contextmanager
    def _running(self) -> Iterator[None]:
        with _explaining_errors(), self._hardware.as_default():
            yield


class Stream:
    """One recording on its way through a signal model, as `Model.stream` returns it."""

    def __init__(
        self, model: SignalModel, running: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._model, self._running = model, running
        self._parser = streaming.RowParser(model, model.reading(), ",", warnings.warn)
        self.reset()

    def reset(self) -> None:
        """Forgets the rows so far, so that the next one starts a new recording."""
        with self._running():
            self._state = streaming.StreamState(self._model)
        # For a label, these are the last step's, in the order of `Model.labels`.
        self.probabilities: np.ndarray | None = None

    def step(self, row: Any) -> Any:
        """Returns what `predict` would for the next row: a dict of inputs, or a sequence of them.

        None or NaN is a missing value. A row that raises `BadInput` leaves the state as it was.
        """
        readings = self._parser.readings(self._parser.cells_of(row))
        with self._running():
            raw = self._state.advance(readings)
        if self._model.targets.labels:
            (self.probabilities,) = _probabilities(raw)
        return self._model.targets.values(raw)[0]


def _unpickled(content: bytes | dict[str, bytes], plugin: Path | None = None) -> Model:
    """Users' pickles name this function, so it must keep its name."""
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(content, bytes):
            Path(folder, "model").write_bytes(content)
            return load(Path(folder, "model"), plugin=plugin)
        for name, file_content in content.items():
            Path(folder, name).write_bytes(file_content)
        return load(folder)


def _parse_inputs(
    model: ExampleModel, inputs: Any, method: str, channels_first: bool | None
) -> list[Any]:
    """Takes a list of inputs, or finds their column in a table. It warns if some are unreadable."""
    is_table = hasattr(inputs, "columns") or isinstance(inputs, Mapping)
    values = [] if is_table else _as_list(inputs, method)
    if is_table or any(isinstance(value, Mapping) for value in values):
        document = memory.document(values or inputs, method, (), channels_first)
        rows = model.task.read_rows(model.preprocessor, document, model.reading())
        values = [row.text for row in rows]
    else:
        model_inputs = getattr(model.preprocessor, "inputs", None)
        if isinstance(model_inputs, SoundInputs):  # The model itself opens no `str` as a path.
            values = [
                Path(value) if isinstance(value, str) and value else value for value in values
            ]
        num_channels = len(model_inputs.means) if isinstance(model_inputs, SeriesInputs) else 0
        values = memory.inputs_with_steps_first(values, method, channels_first, num_channels)
    try:
        parsed = [model.parse(value) for value in values]
    except BadInput as error:
        raise BadInput(f"{method}: {error}") from None
    notes = [note for note in map(model.note, parsed) if note]
    if notes:
        message = f"{len(notes):,} of the inputs may get a poor answer; in one, {notes[0]}"
        warnings.warn(message, stacklevel=3)
    return parsed


def _forecast(model: ForecastingModel, data: Any, settings: EvalSettings) -> Any:
    pandas, reading = errors.import_extra("pandas", "forecast", "A forecast"), model.reading()
    is_path = _is_path(data) and data
    source = Path(data) if is_path else memory.document(data, "predict", ("series",))
    panel, _ = model.read(model.documents(source, reading), reading)
    forecasts, messages = model.forecast(panel, settings.level, settings.series)
    for message in reading.report.cautions() + messages:
        warnings.warn(message, stacklevel=3)
    frame = pandas.DataFrame(forecasts.rows(), columns=forecasts.columns)
    if zone := panel.frequency.zone:  # The offset changes if the forecast spans a clock change.
        return frame.assign(time=pandas.to_datetime(frame["time"], utc=True).dt.tz_convert(zone))
    convert = pandas.to_numeric if panel.frequency.unit == COUNT else pandas.to_datetime
    return frame.assign(time=convert(frame["time"]))


def _signal_outputs(model: SignalModel, data: Any) -> np.ndarray:
    """Returns the raw outputs for a table's rows, in their own order."""
    reading, names = model.reading(), model.preprocessor.layout.inputs
    if isinstance(data, np.ndarray) and data.dtype.names is None:
        data = data[:, None] if data.ndim == 1 else data
        if data.shape[1:] != (len(names),):
            raise BadInput(f"predict: an array of shape {data.shape} is not [rows, {len(names)}]")
    source = Path(data) if _is_path(data) and data else memory.document(data, "predict", names)
    documents = model.documents(source, reading)
    tables = [table for document in documents for table in model.predict(document, reading)]
    for message in reading.report.cautions():
        warnings.warn(message, stacklevel=3)
    return np.concatenate([table.in_file_order() for table in tables])


def _probabilities(log_probs: np.ndarray) -> np.ndarray:
    """Normalises again in float64, since scikit-learn checks that each row sums to 1."""
    probabilities = np.exp(log_probs, dtype=float)
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def _warn(messages: list[str]) -> None:
    """Warns at the line of the program that called the library."""
    for message in messages:
        warnings.warn(message, stacklevel=3)


def _refuse_axes_of_a_file(channels_first: bool | None) -> None:
    if channels_first is not None:
        raise BadInput("channelsFirst: is for arrays of series to classify or score; leave it out")


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | None)


def _document(
    data: Any, name: str, task: str, keywords: Mapping[str, Any], channels_first: bool | None
) -> Document:
    """Wraps data in memory, which was given under the keyword `name`, as if it were a file."""
    for keyword in ("format", "encoding", "languages"):
        if keywords.get(keyword):
            raise BadInput(f"{keyword}: is for files, and {name} is in memory; leave it out")
    document = memory.document(data, name, TASKS[task].fields, channels_first)
    return replace(document, path=IN_MEMORY[name])


def _as_list(values: Any, method: str) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise BadInput(f"{method}: {quoted(values, 60)} is not a list; give a list")
    return list(values)


@contextmanager
def _explaining_errors() -> Iterator[None]:
    """Raises what a script would report as a message, such as a missing file, as a `Failure`."""
    try:
        yield
    except Exception as error:
        failure = errors.explain(error)
        if failure is None or failure is error:
            raise
        raise failure from error


def _attach(request: Request) -> "Hardware":
    from rnn7.devices.hardware import attach  # It imports JAX, which an export does without.

    return attach(request)

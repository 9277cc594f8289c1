"""Provides scikit-learn estimators, whose parameters are train.py's flags."""

import inspect
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rnn7 import api
from rnn7.data.records.names import position
from rnn7.flags.train_options import SCRIPT
from rnn7.system import errors
from rnn7.system.errors import BadInput

if TYPE_CHECKING:
    from sklearn import base
    from sklearn.utils import multiclass, validation
else:
    base, multiclass, validation = (
        errors.import_extra(f"sklearn.{name}", "sklearn", "rnn7.sklearn")
        for name in ("base", "utils.multiclass", "utils.validation")
    )

# The data comes from `fit`, and nothing is left on the disk.
NOT_PARAMETERS = (
    "task data validData testData format encoding columns languages replyAs multiLabel saveData "
    "dryRun runDir resume keep tensorboard checkpointEvery"
).split()
PARAMETERS = [name for name in SCRIPT.flags if name not in NOT_PARAMETERS] + ["channelsFirst"]
KEYWORD_ONLY = inspect.Parameter.KEYWORD_ONLY


class _Estimator(base.BaseEstimator):  # type: ignore[misc]
    channelsFirst: bool | None = None  # noqa: N815 (older pickles lack the attribute)

    def __init__(self, **flags: Any) -> None:
        if unknown := flags.keys() - PARAMETERS:
            raise BadInput(
                f"{min(unknown)}: is not a parameter; use train.py's flags, except those for files"
            )
        for name in PARAMETERS:
            setattr(self, name, flags.get(name))

    # scikit-learn reads the parameters from here.
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)]
        + [inspect.Parameter(name, KEYWORD_ONLY, default=None) for name in PARAMETERS]
    )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def _train(self, task: str, inputs: Any, targets: list[Any]) -> None:
        texts = _texts(inputs)
        validation.check_consistent_length(texts, targets)
        self._fit(task, list(zip(texts, targets, strict=True)))

    def _fit(self, task: str, data: Any, **task_flags: Any) -> None:
        flags = self.get_params() | task_flags
        with tempfile.TemporaryDirectory() as folder:
            run = api.train(task=task, data=data, runDir=Path(folder, "run"), quiet=True, **flags)
            gpu = -1 if flags["gpu"] == -1 else None
            self.model_ = api.load(run.path, gpu=gpu, plugin=flags["plugin"])
        self.summary_ = run.summary

    def _model(self) -> api.Model:
        validation.check_is_fitted(self)
        return self.model_

    def _probabilities(self, inputs: Any) -> np.ndarray:
        """Returns a classifier's probabilities, in the order of `classes_`."""
        model = self._model()
        probabilities = model.predict_proba(inputs, channelsFirst=self.channelsFirst)
        by_class = np.zeros((len(probabilities), len(self.classes_)))
        by_class[:, list(map(_class_index, model.labels))] = probabilities
        return by_class


class RNNClassifier(base.ClassifierMixin, _Estimator):  # type: ignore[misc]
    """`y` has a label for each text or, for several labels, a column of 0 and 1 for each."""

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        multiclass.check_classification_targets(y)
        # Users' pickles hold this attribute, so it must keep its name.
        self._several = multiclass.type_of_target(y) == "multilabel-indicator"
        targets: list[Any]
        if self._several:
            indicators = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
            self.classes_ = np.arange(indicators.shape[1])
            targets = [list(map(_label, np.flatnonzero(row))) for row in indicators]
        else:
            self.classes_, numbers = np.unique(validation.column_or_1d(y), return_inverse=True)
            targets = list(map(_label, numbers))
        self._train("classify", X, targets)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:  # noqa: N803
        by_class = self._probabilities(_texts(X))
        if not self._several:  # The model's float32 sums are too far from 1 for `log_loss`.
            by_class /= by_class.sum(axis=1, keepdims=True)
        return by_class

    def predict(self, X: Any) -> np.ndarray:  # noqa: N803
        predicted = self._model().predict(_texts(X), channelsFirst=self.channelsFirst)
        if not self._several:
            return self.classes_[list(map(_class_index, predicted))]
        indicators = np.zeros((len(predicted), len(self.classes_)), int)
        for row, labels in zip(indicators, predicted, strict=True):
            row[list(map(_class_index, labels if isinstance(labels, list) else [labels]))] = 1
        return indicators


class RNNRegressor(base.RegressorMixin, _Estimator):  # type: ignore[misc]
    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        numbers = validation.column_or_1d(y, dtype=float)
        validation.assert_all_finite(numbers, input_name="y")
        self._train("regress", X, numbers.tolist())
        return self

    def predict(self, X: Any) -> np.ndarray:  # noqa: N803
        return np.array(self._model().predict(_texts(X), channelsFirst=self.channelsFirst), float)


class _SignalEstimator(_Estimator):
    """`X` is a table of rows in order of time. `idColumn` may name its column of recordings."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.allow_nan = True
        return tags

    def _fit_rows(self, inputs: Any, targets: np.ndarray, target_type: str) -> None:
        validation.check_consistent_length(inputs, targets)
        table, flags = _columns(inputs), self.get_params()
        keys = [str(flags[name]) for name in ("idColumn", "groupColumn") if flags[name]]
        not_inputs = {
            position(name, list(table)) for key in keys for name in (key, *key.split("+"))
        }
        numbers = [str(index + 1) for index in range(len(table) + targets.shape[1])]
        input_numbers = [numbers[index] for index in range(len(table)) if index not in not_inputs]
        columns = "+".join(input_numbers), "+".join(numbers[len(table) :])
        table |= {f"y[{index}]": column for index, column in enumerate(targets.T)}
        self._fit("signal", table, columns=columns, targetType=target_type)


class SignalClassifier(base.ClassifierMixin, _SignalEstimator):  # type: ignore[misc]
    """`y` has a label for each row."""

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        multiclass.check_classification_targets(y)
        self.classes_, numbers = np.unique(validation.column_or_1d(y), return_inverse=True)
        self._fit_rows(X, np.array([[_label(number)] for number in numbers]), "label")
        return self

    def predict_proba(self, X: Any) -> np.ndarray:  # noqa: N803
        return self._probabilities(_columns(X))

    def predict(self, X: Any) -> np.ndarray:  # noqa: N803
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class SignalRegressor(base.RegressorMixin, _SignalEstimator):  # type: ignore[misc]
    """`y` has a number or several for each row, with NaN where one was not measured."""

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        numbers = np.asarray(y, float)
        self._fit_rows(X, numbers.reshape(len(numbers), -1), "number")
        return self

    def predict(self, X: Any) -> np.ndarray:  # noqa: N803
        return np.array(self._model().predict(_columns(X)), float)


def _columns(table: Any) -> dict[str, Any]:
    """Takes a DataFrame or an array [rows, columns], whose columns become x0, x1 and so on."""
    if hasattr(table, "columns"):
        return {str(name): table[name] for name in table.columns}
    array = validation.check_array(table, dtype=None, ensure_all_finite="allow-nan")
    return {f"x{index}": column for index, column in enumerate(array.T)}


def _label(number: int | np.integer) -> str:
    """Any object can be a class, so the model knows each by its number."""
    return f"class {number}"


def _class_index(label: str) -> int:
    return int(label.removeprefix("class "))


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fi"


def _texts(inputs: Any) -> list[Any]:
    """Converts X to a list of texts, joining any columns, or to a list of numeric series."""
    if _is_numeric_array(inputs) and inputs.ndim > 1:
        return list(inputs)
    if isinstance(inputs, list) and all(map(_is_numeric_array, inputs)):  # Lengths may differ.
        return inputs
    table = np.asarray(inputs, object)
    if table.ndim not in (1, 2) or not all(isinstance(cell, str) for cell in table.flat):
        raise BadInput("X: give a text for each example, with no vectorizer and no missing value")
    return table.tolist() if table.ndim == 1 else list(map(" ".join, table))

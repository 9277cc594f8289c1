"""An example of a new task, made of existing parts: it predicts a number for each step."""

from dataclasses import asdict, dataclass

import numpy as np

from rnn7.data.sequences import Sequences
from rnn7.data.series.series import Series
from rnn7.data.supervised import EncodedTargets
from rnn7.flags.kinds import POSITIVE, Flag
from rnn7.system.errors import BadInput
from rnn7.tasks import metrics
from rnn7.tasks.predicting import ExamplePreprocessor, PredictingTask
from rnn7.tasks.series_inputs import SeriesInputs
from rnn7.tasks.targets import Prediction, Targets


@dataclass(frozen=True)
class StepNumbers(Targets):
    scale: float  # The network learns the numbers divided by this.

    objective, main_metric, per_step, size = "squared_error", "mae", True, 1
    blank = Prediction([], "", {"predicted": []})
    parse, to_header = staticmethod(Series.parse), asdict

    def encode(self, targets):
        values = np.concatenate([target.values for target in targets], dtype=np.float32)
        lengths = np.array([len(target) for target in targets])
        indices = Sequences.end_to_end(np.arange(len(values)), lengths)
        return EncodedTargets(indices, per_step=True, values=values.T / self.scale)

    def decode(self, output, count=1):
        numbers = (output[:, 0] * self.scale).tolist()
        return [Prediction(numbers, " ".join(map(str, numbers)), {"predicted": numbers})]

    def loss(self, output, target):
        return float(((output - target.values / self.scale) ** 2).sum()), len(target)

    def metrics_of(self, predicted, targets):
        truth = np.concatenate([target.values[:, 0] for target in targets])
        return metrics.of_numbers(np.concatenate(predicted), truth)

    def flags(self):
        return {"scale": str(self.scale)}


class PerStepRegression(PredictingTask):
    name, summary, data_kind, unit = "steps", "a number for each step", "series", "steps"
    own_flags = (Flag("scale", 1, POSITIVE, "The usual size of a target", fixed=True),)
    flags = ("bidirectional",)  # One direction alone reads a series from its end to its start.
    fields, default_recipe = ("series", "numbers"), "none"
    metrics, lower_is_better, select_by = ("mae",), ("mae",), "mae"

    def parse(self, documents, reading):
        for document in documents:
            for number, line in reading.lines(document):
                series, _, numbers = line.partition("\t")
                if len(series.split()) != len(numbers.split()):
                    raise BadInput(f"{document.path}, line {number}: give a number for each step")
                yield Series.parse(series), numbers

    def input_type(self, example_input):
        return SeriesInputs

    def target_type(self, reading):
        return StepNumbers

    def fit_targets(self, targets, data, settings, pretrained):
        return StepNumbers(settings.options["scale"])

    def load_preprocessor(self, header):
        return ExamplePreprocessor(SeriesInputs.from_header(header), StepNumbers(header["scale"]))

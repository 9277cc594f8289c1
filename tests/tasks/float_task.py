"""A task that the tests add to a copy of rnn7: from some numbers to the one that follows them."""

from dataclasses import asdict, dataclass
from typing import ClassVar

import numpy as np

from rnn7.data.batch import Field
from rnn7.flags.kinds import Flag, integer
from rnn7.models import weights
from rnn7.models.base import Predictor
from rnn7.models.noise import NO_NOISE
from rnn7.tasks.predicting import ExampleCodec, PredictingTask, Prediction


@dataclass(frozen=True)
class Scaler(ExampleCodec):
    window: int
    scale: float
    sizes = 1, 1
    batch_fields: ClassVar = {
        "past": Field(np.float32, axis=-2, padding=0),  # [T, B, 1]
        "next": Field(np.float32, padding=0),
        "mask": Field(bool, padding=False, counted=True),
    }
    to_header = asdict

    def encode_inputs(self, inputs):
        rows = [text.split()[-self.window :] for text in inputs]
        return {"past": np.float32(rows).T[..., None] / self.scale}

    def encode_targets(self, targets):
        return {"next": np.float32(targets) / self.scale, "mask": np.ones(len(targets), bool)}

    def decode(self, output, count):
        return [Prediction(value := float(output) * self.scale, {"predicted": value})]


class Regressor(Predictor):
    def shapes(self, inputs, outputs):
        head = {"weight": weights.array(self.architecture.hidden_size, outputs)}
        return {"encoder": weights.stack_shapes(self.architecture, inputs, False), "output": head}

    def predict(self, params, batch, noise=NO_NOISE):
        states = self.read_values(params, batch["past"], np.ones(batch["past"].shape[:2]), noise)
        return (states[-1] @ params["output"]["weight"])[:, 0]

    def loss(self, params, carries, batch, noise=NO_NOISE):
        errors = self.predict(params, batch, noise) - batch["next"]
        return (errors**2 * batch["mask"]).sum(), carries

    def to_onnx(self, graph, params):
        past = graph.input("past", np.float32, ["T", "B", 1])
        last = graph.add("Gather", graph.layers(self.architecture, params["encoder"], past)[1], -1)
        graph.output("next", graph.add("MatMul", last, params["output"]["weight"][:, 0]), ["B"])


class Next(PredictingTask):
    name, summary, data_kind, fields = "next", "the next number", "numbers", ("past", "next")
    own_flags = (Flag("window", 4, integer(1), "Numbers that are read", fixed=True),)
    metrics, lower_is_better, select_by = ("mae",), ("mae",), "mae"

    def parse(self, documents, reading):
        return (tuple(line.split(",")) for it in documents for _, line in reading.lines(it))

    def fit(self, train, settings):
        return Scaler(settings.options["window"], float(np.std([float(it) for _, it in train])))

    def saved_codec(self, header):
        return Scaler(header["window"], header["scale"])

    def network(self, *arguments):
        return Regressor(*arguments)

    def compare(self, outputs, references):
        return {"mae": float(abs(np.float32(outputs) - np.float32(references)).mean())}

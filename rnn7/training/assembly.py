"""Puts a task's data and network together, as a problem that the loop can run."""

import functools

import jax
from jax import Array

from rnn7.data.batch import SLOTS, Batch, Batches, shapes_of
from rnn7.data.corpus import Dataset
from rnn7.data.rows import WithRows
from rnn7.inference import model_file
from rnn7.inference.forecasting import ForecastingModel
from rnn7.inference.loading import model_of
from rnn7.inference.model import load_params
from rnn7.inference.predicting import PredictingModel
from rnn7.inference.settings import EvalSettings
from rnn7.models import cudnn, weights
from rnn7.models.base import Carries
from rnn7.models.noise import Noise
from rnn7.models.weights import Params
from rnn7.system import console
from rnn7.tasks.config import ModelConfig
from rnn7.tasks.forecast import SeriesData
from rnn7.tasks.generating import GeneratingTask
from rnn7.tasks.predicting import Baseline, PredictingTask
from rnn7.tasks.registry import TASKS
from rnn7.tasks.settings import TaskSettings
from rnn7.training import backtest
from rnn7.training.conclusion import compared_split, conclude
from rnn7.training.problem import Conclusion, Outcome, Problem
from rnn7.training.review import review

SAMPLE_WIDTH = 110  # characters


def make_problem(
    settings: TaskSettings, corpus: Dataset, shards: int, precision: str, kernel: str = "jax"
) -> Problem:
    task = TASKS[settings.task]
    architecture = (codec := task.codec(settings, corpus)).adapted(settings.architecture)
    config = ModelConfig(settings.task, architecture, codec)
    train = corpus.train.for_training(settings.data.batch_size, shards)
    network, shapes = task.network(architecture, precision, kernel), task.shapes(config)
    size, fields = weights.count(shapes), {**codec.batch_fields, **SLOTS}
    kernel = kernel if kernel == "native" else "jax"  # a card's were tried on updates alone
    cpu = jax.local_devices(backend="cpu")[0]  # for samples, wherever the run trains
    console.note(
        f"Model: {architecture.num_layers} x {architecture.hidden_size} {architecture.cell}, "
        f"{size:,} weights, {network.precision}; {len(train):,} updates an epoch"
    )

    def loss(
        params: Params, carries: Carries, batch: Batch, key: Array | None
    ) -> tuple[Array, Carries]:
        if key is None:  # held-out losses are always float32, as eval.py's are by default
            return task.network(architecture, "float32", kernel).loss(params, carries, batch)
        return network.loss(
            params, carries, batch, Noise(settings.regularization, key, batch["slots"])
        )

    def initial_params() -> Params:
        fresh = weights.initialize(
            shapes, architecture, corpus.target_counts, settings.seed, settings.uniform
        )
        if settings.init_from is None:
            return fresh
        return weights.with_known(fresh, load_params(model_file.read(settings.init_from)))

    def measure(params: Params, split: str) -> dict[str, float]:
        model = model_of(config, params, kernel=kernel)
        examples = corpus.held_out.get(split, [])
        if isinstance(model, PredictingModel) and split == "valid":
            found = model.validate(examples)[1]
        else:
            found = model.measure(examples, EvalSettings())
        return {name: found[name] for name in task.metrics}

    @functools.cache
    def baseline() -> Baseline | None:
        split = compared_split(corpus)
        return task.baseline(corpus, split) if split and isinstance(task, PredictingTask) else None

    def conclusion(params: Params, final: Params | None) -> Conclusion:
        model = model_of(config, jax.device_put(params), kernel=kernel)
        if isinstance(model, ForecastingModel) and isinstance(corpus, SeriesData):
            return backtest.conclude(model, corpus, final)
        assert isinstance(model, PredictingModel)
        return conclude(model, corpus, baseline)

    def sample(params: Params) -> str:
        with jax.default_device(cpu):
            output = model_of(config, params, kernel=kernel).sample(corpus.prompt)
        prompt, output = (each.replace("\n", " / ") for each in (corpus.prompt, output.strip()))
        return task.caption(prompt[-SAMPLE_WIDTH:], output[:SAMPLE_WIDTH])

    def warnings(params: Params, outcome: Outcome) -> list[str]:
        if isinstance(corpus, SeriesData):  # whose conclusion has its own
            return []
        with jax.default_device(cpu):
            return review(model_of(config, jax.device_put(params), kernel=kernel), corpus, outcome)

    def with_rows(batches: Batches) -> WithRows:
        tables = {} if settings.dense_embeddings else shapes.get("embedding", {})
        most = max((each.shape[0] for each in tables.values()), default=0)
        return WithRows(batches, list(tables), most, fields)

    predicts = not isinstance(task, GeneratingTask) and bool(task.metrics)
    every = corpus.every if isinstance(corpus, SeriesData) else None
    steps, columns = train.steps, -(-train.columns // shards)
    activation_bytes = weights.activation_bytes(architecture, codec.sizes[1], steps, columns)
    if network.kernel == "cudnn":
        activation_bytes += cudnn.workspace_bytes(architecture, steps, columns)
    return Problem(
        loss,
        zero_carry=network.zero_carries if task.carries_state else lambda _: (),
        shapes=shapes,
        initial_params=initial_params,
        activation_bytes=activation_bytes,
        guessing_loss=task.guessing_loss(codec),
        train=with_rows(task.augmented(train, settings.data)),
        valid=with_rows(corpus.valid.for_scoring(shards)) if corpus.valid else None,
        test=with_rows(corpus.test.for_scoring(shards)) if corpus.test else None,
        sample=sample,
        header=config.file_header(),
        facts={"task": task.name, "weights": size, "precision": network.precision} | corpus.facts(),
        fingerprint=corpus.fingerprint,
        measure=measure,
        review=warnings,
        batch_shapes=shapes_of(train),
        compiler_options=network.kernels.compiler_options,
        kernel=network.kernel,
        fields=fields,
        unit=task.unit,
        has_perplexity=task.has_perplexity and not architecture.multi_label,
        always_measured=predicts,
        every=with_rows(every.for_training(settings.data.batch_size, shards)) if every else None,
        conclude=conclusion if predicts else None,
        prepare=baseline,
    )

"""Makes a corpus and a network into a problem that `training` can run."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager

import jax
from jax import Array

import console
from batch import Batch, Batches
from data.corpus import Corpus
from data.pairs import PairBatches
from data.rows import WithRows
from data.settings import FIRST_RELEASE
from data.vocabulary import UNKNOWN
from data.word_dropout import WordDropout
from devices.hardware import Hardware
from devices.settings import LayerShape
from models import cudnn, weights
from models.network import Carries, Params
from models.noise import Noise
from tasks import model_file
from tasks.config import ModelConfig
from tasks.model import Model, load_params
from tasks.registry import TASKS
from tasks.review import review
from tasks.settings import EvalSettings, TaskSettings
from tasks.sizes import layer_for
from training.problem import Outcome, Problem

SAMPLE_TOKENS, SAMPLE_WIDTH = 60, 110


def update_size(settings: TaskSettings, corpus: Corpus) -> tuple[float, int, int]:
    """The mean tokens of an update, the hidden size and the vocabulary's size."""
    batches = corpus.train.for_training(settings.data.batch_size, shards=1)
    return batches.tokens / len(batches), settings.architecture.hidden_size, len(corpus.vocabulary)


def usual_layer(settings: TaskSettings, corpus: Corpus, hardware: Hardware) -> LayerShape:
    return layer_for(settings, corpus, len(hardware.devices), hardware.precision)


def make_problem(
    settings: TaskSettings, corpus: Corpus, shards: int, precision: str, kernel: str = "jax"
) -> Problem:
    data, architecture, vocab_size = settings.data, settings.architecture, len(corpus.vocabulary)
    task = TASKS[settings.task]
    config = ModelConfig(
        settings.task,
        architecture,
        corpus.vocabulary,
        data.max_length,
        data.first_sentence,
        data.context,
        never_empty=task.decodes and task.stop >= 0 and data.format != FIRST_RELEASE,
        copies_unknown=_learns_to_copy(settings, corpus),
    )
    train = corpus.train.for_training(data.batch_size, shards)
    batch_shapes = train.shapes if isinstance(train, PairBatches) else ()
    train = WordDropout(train, data.word_dropout) if data.word_dropout else train
    network, shapes = task.network(architecture, precision, kernel), task.shapes(config)
    size = weights.count(shapes)
    kernel = kernel if kernel == "native" else "jax"  # a card's were tried on updates alone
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
            params, carries, batch, Noise(settings.noise_levels, key, batch["slots"])
        )

    def initial_params() -> Params:
        fresh = weights.initialize(
            shapes, architecture, corpus.target_counts, settings.seed, settings.uniform
        )
        if settings.init_from is None:
            return fresh
        return weights.with_known(fresh, load_params(model_file.read(settings.init_from)))

    def measure(params: Params, split: str) -> dict[str, float]:
        model = Model(config, params, kernel=kernel)
        found = task.measure(model, corpus.held_out.get(split, []), model.decoding(EvalSettings()))
        return {name: found[name] for name in task.measures}

    def warnings(params: Params, outcome: Outcome) -> list[str]:
        with _on_the_cpu():
            return review(Model(config, jax.device_put(params), kernel=kernel), corpus, outcome)

    def with_rows(batches: Batches) -> WithRows:
        tables = [] if settings.dense_embeddings else list(shapes["embedding"])
        return WithRows(batches, tables, vocab_size)

    steps, columns = train.steps, -(-train.columns // shards)
    activation_bytes = weights.activation_bytes(
        architecture, len(corpus.target_counts), steps, columns
    )
    if network.kernel == "cudnn":
        activation_bytes += cudnn.workspace_bytes(architecture, steps, columns)
    return Problem(
        loss,
        zero_carry=network.zero_carries if task.carries_state else lambda _: (),
        shapes=shapes,
        initial_params=initial_params,
        activation_bytes=activation_bytes,
        guessing_loss=math.log(len(corpus.target_counts)),
        train=with_rows(train),
        valid=with_rows(corpus.valid.for_scoring(shards)) if corpus.valid else None,
        test=with_rows(corpus.test.for_scoring(shards)) if corpus.test else None,
        sample=_sampler(config, corpus.prompt, kernel),
        header=config.to_header(),
        facts={
            "task": settings.task,
            "tokenizer": corpus.vocabulary.tokenizer.name,
            "weights": size,
            "precision": network.precision,
        }
        | corpus.facts(),
        fingerprint=corpus.fingerprint,
        measure=measure,
        review=warnings,
        batch_shapes=batch_shapes,
        compiler_options=network.kernels.compiler_options,
        kernel=network.kernel,
    )


def _learns_to_copy(settings: TaskSettings, corpus: Corpus) -> bool:
    """Only a model whose training replies had unknown words knows where one belongs."""
    by_words = corpus.vocabulary.tokenizer.name not in ("char", "bpe")
    can = settings.architecture.attention and by_words and settings.data.format != FIRST_RELEASE
    return can and bool(corpus.target_counts[UNKNOWN])


def _sampler(config: ModelConfig, prompt: str, kernel: str) -> Callable[[Params], str]:
    """Samples on the CPU, from parameters in host memory, wherever the run trains."""

    def sample(params: Params) -> str:
        model = Model(config, params, kernel=kernel)
        decoding = model.decoding(
            EvalSettings(length=min(SAMPLE_TOKENS, model.task.length(config)))
        )
        with _on_the_cpu():
            text = model.generate(prompt, decoding)[0].strip().replace("\n", " / ")
        return model.task.caption(prompt.replace("\n", " / ")[-SAMPLE_WIDTH:], text[:SAMPLE_WIDTH])

    return sample


def _on_the_cpu() -> AbstractContextManager[object]:
    return jax.default_device(jax.local_devices(backend="cpu")[0])

"""A model that writes text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rnn7.data.files import quoted
from rnn7.data.turns import Example
from rnn7.inference.generation import Generator, usual_repeats
from rnn7.inference.model import ExampleModel, Score, mean_loss
from rnn7.inference.scoring import sequence_losses
from rnn7.inference.settings import EvalSettings
from rnn7.models.backend import Array, jitted
from rnn7.models.settings import Decoding
from rnn7.models.state import Params
from rnn7.system.errors import BadInput
from rnn7.tasks.metrics import Evaluation

if TYPE_CHECKING:
    from jax.stages import Compiled

    from rnn7.models.seq2seq import Seq2Seq

SAMPLE_TOKENS, DEFAULT_SEED = 60, 1


class Generated(NamedTuple):
    text: str
    logprob: float  # Of the new tokens and the end token, in nats.

    def record(self) -> dict[str, Any]:
        """Returns what --json prints."""
        return {"text": self.text, "logprob": round(self.logprob, 6)}


class GeneratingModel(ExampleModel):
    def decoding(self, settings: EvalSettings) -> Decoding:
        """Fills in the task's defaults for the flags that were not given."""
        if settings.n_best > settings.beam:
            raise BadInput(f"--nBest {settings.n_best}: needs a --beam at least as wide")
        temperature = (
            self.task.temperature if settings.temperature is None else settings.temperature
        )
        if settings.seed is not None and not temperature:
            raise BadInput("--seed: has an effect only with sampling; add --temperature 1")
        return Decoding(
            settings.length or self.task.default_length(self.preprocessor),
            temperature,
            settings.top_k,
            settings.top_p,
            settings.beam,
            settings.n_best,
            settings.length_penalty,
            usual_repeats(temperature) if settings.max_repeats is None else settings.max_repeats,
            DEFAULT_SEED if settings.seed is None else settings.seed,
        )

    def check(self, settings: EvalSettings) -> None:
        super().check(replace(settings, decoding_flags=()))
        if settings.test and settings.decoding_flags and not self.task.metrics:
            raise BadInput(
                f"--{settings.decoding_flags[0]}: a test of --task {self.task.name} decodes "
                "nothing; leave it out"
            )
        self.decoding(settings)

    def parse(self, value: Any) -> str:
        if not isinstance(value, str):
            raise BadInput(f"{quoted(value)} is not a text; give a str")
        return value

    def parse_example(self, values: Sequence[Any]) -> Example:
        return tuple(self.parse(value) for value in values)

    def length(self, value: str) -> int:
        return len(self.task.prompt_ids(self.preprocessor, value))

    def note(self, value: str) -> str:
        return self.task.prompt_note(self.preprocessor, value)

    # Generating.

    def generator(self, decoding: Decoding) -> Generator:
        return Generator(self.task, self.preprocessor, self.network, self.params, decoding)

    def generate(
        self, prompts: Sequence[str], decoding: Decoding, turns: Sequence[int] | None = None
    ) -> list[list[Generated]]:
        """Returns for each prompt the beam's n best outputs, or one sample.

        Each turn has random numbers of its own. By default the prompts are turns 0, 1, 2 and so on.
        """
        outputs = self.generator(decoding).decode(prompts, turns or range(len(prompts)))
        return [
            [Generated(self.text(prompt, output.ids), output.logprob) for output in best]
            for prompt, best in zip(prompts, outputs, strict=True)
        ]

    def render(self, prompt: str, chunks: Iterable[list[int]]) -> Iterator[str]:
        return self.task.render(self.preprocessor, prompt, chunks)

    def text(self, prompt: str, ids: list[int]) -> str:
        """Returns an output as text. A language model's begins with the prompt."""
        return "".join(self.render(prompt, [ids]))

    def answers(self, inputs: Sequence[str], settings: EvalSettings) -> list[list[str]]:
        outputs = self.generate(inputs, self.decoding(settings))
        return [[output.text for output in best] for best in outputs]

    def values(self, inputs: Sequence[str]) -> list[str]:
        return [best for best, *_ in self.answers(inputs, EvalSettings())]

    def table_cells(self, inputs: Sequence[str], settings: EvalSettings) -> list[dict[str, Any]]:
        answers = iter(self.answers([text for text in inputs if text.strip()], settings))
        return [{"predicted": next(answers)[0] if text.strip() else None} for text in inputs]

    def sample(self, value: str) -> str:
        length = min(SAMPLE_TOKENS, self.task.default_length(self.preprocessor))
        return self.answers([value], EvalSettings(length=length))[0][0]

    def embed(self, inputs: Sequence[str]) -> np.ndarray:
        embeddings = np.zeros((len(inputs), self.config.architecture.hidden_size), np.float32)
        for index, text in enumerate(inputs):
            grid = self.task.prompt_grid(self.preprocessor, text)
            embeddings[index] = _embed(self.network, self.params, grid)[0]
        return embeddings

    def compiled(self, settings: EvalSettings) -> Compiled:
        return self.generator(self.decoding(settings)).compiled()

    # Evaluating.

    def score(self, examples: Sequence[Example]) -> list[Score]:
        ids = [self.task.example_ids(self.preprocessor, example) for example in examples]
        losses = sequence_losses(self.network, self.params, ids, self.task.has_encoder)
        return [
            Score(-loss, len(target) + 1) for loss, (_, target) in zip(losses, ids, strict=True)
        ]

    def evaluate(self, examples: Any, settings: EvalSettings | None = None) -> Evaluation:
        """Decodes an output for each example, if the task has metrics of outputs."""
        if not self.task.metrics:
            return Evaluation({})
        examples = list(examples)
        answers = self.answers([prompt for prompt, _ in examples], settings or EvalSettings())
        return Evaluation(self.task.output_metrics(examples, [best for best, *_ in answers]))

    def _test_examples(self, examples: list[Example], settings: EvalSettings) -> Evaluation:
        if settings.plot:
            raise BadInput(
                f"--plot: --task {self.task.name} has no classes to confuse; leave it out"
            )
        loss = mean_loss(self.score(self.task.test_examples(examples)))
        return self.evaluate(examples, settings)._replace(loss=loss)


@jitted()
def _embed(network: Seq2Seq, params: Params, grid: Array) -> Array:
    return network.embed_prompts(params, grid)

"""A model that writes text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rnn7.data.files import compose
from rnn7.data.turns import tidy
from rnn7.data.vocabulary import UNKNOWN
from rnn7.inference.generation import Generator, decoding_for
from rnn7.inference.model import Model, Score
from rnn7.inference.scoring import cross_entropy
from rnn7.inference.settings import EvalSettings
from rnn7.models.backend import Array, jitted
from rnn7.models.exported import ExportedSeq2Seq
from rnn7.models.settings import Decoding
from rnn7.models.state import Params
from rnn7.tasks.config import Texts
from rnn7.tasks.generating import GeneratingTask
from rnn7.tasks.metrics import Metrics
from rnn7.tasks.notes import of_beginning, of_tokens

if TYPE_CHECKING:
    from jax.stages import Compiled

    from rnn7.models.seq2seq import Seq2Seq

SAMPLE_TOKENS = 60


class Generated(NamedTuple):
    text: str
    logprob: float  # of the new tokens, in nats, the end token included


class GeneratingModel(Model):
    task: GeneratingTask
    network: Seq2Seq

    def _exported_network(self) -> ExportedSeq2Seq:
        return ExportedSeq2Seq(self.config.architecture)

    def decoding(self, settings: EvalSettings) -> Decoding:
        """What the flags ask for, with this task's defaults."""
        return decoding_for(self.config, settings)

    def generator(self, decoding: Decoding) -> Generator:
        return Generator(self.config, self.network, decoding)

    def generate(self, prompt: str, decoding: Decoding, turn: int = 0) -> list[str]:
        """The beam's n best outputs, or the one sample. Each `turn` samples afresh."""
        return [each.text for each in self.generate_all([prompt], decoding, [turn])[0]]

    def generate_all(
        self, prompts: Sequence[str], decoding: Decoding, turns: Sequence[int] | None = None
    ) -> list[list[Generated]]:
        """In batches. By default the prompts are turns 0, 1, 2 and so on."""
        outputs = self.generator(decoding).decode(
            self.params, prompts, turns or range(len(prompts))
        )
        return [
            [
                Generated("".join(self.task.render(self.config, prompt, [it.ids])), it.logprob)
                for it in found
            ]
            for prompt, found in zip(prompts, outputs, strict=True)
        ]

    def check(self, settings: EvalSettings) -> None:
        self.decoding(settings)

    def answers(self, inputs: Sequence[str], settings: EvalSettings) -> list[list[str]]:
        found = self.generate_all(inputs, self.decoding(settings))
        return [[each.text for each in outputs] for outputs in found]

    def sample(self, prompt: str) -> str:
        length = min(SAMPLE_TOKENS, self.task.length(self.config))
        return self.answers([prompt], EvalSettings(length=length))[0][0]

    def _compare(self, examples: Sequence[Texts], settings: EvalSettings) -> Metrics:
        """`any_exact` counts each prompt once, and as right if its output is any of its replies."""
        prompts, replies = [each[0] for each in examples], [each[-1] for each in examples]
        outputs = [each[0] for each in self.answers(prompts, settings)]
        first = dict(zip(prompts[::-1], outputs[::-1], strict=True))
        right = first.items() & zip(prompts, replies, strict=True)
        return self.task.compare(outputs, replies) | {"any_exact": len(right) / len(first)}

    def score(self, examples: Sequence[Texts]) -> list[Score]:
        ids = [self.task.encode(self.config, texts) for texts in examples]
        nats = cross_entropy(self.network, self.params, ids, self.task.has_encoder)
        return [Score(-each, len(target) + 1) for each, (_, target) in zip(nats, ids, strict=True)]

    def loss(self, examples: Sequence[Texts]) -> tuple[float, int]:
        scores = [each for each in self.score(examples) if each.tokens]
        return -sum(each.logprob for each in scores), sum(each.tokens for each in scores)

    def embed(self, inputs: Sequence[str]) -> np.ndarray:
        """The top layer's state after the input."""
        found = np.zeros((len(inputs), self.config.architecture.hidden_size), np.float32)
        for index, text in enumerate(inputs):
            grid = self.task.prompt_grid(self.config, text)
            found[index] = _top_state(self.network, self.task.has_encoder, self.params, grid)[0]
        return found

    def notes(self, inputs: Sequence[str]) -> list[str]:
        codec = self.config.codec
        vocabulary, most = codec.vocabulary.of_prompts, None
        tokenizer = vocabulary.tokenizer

        def knows(token: str) -> bool:
            spellings = (token, token.lower()) if codec.vocabulary.source else (token,)
            return any(vocabulary.id(each) != UNKNOWN for each in spellings)

        if self.task.page == "lines":
            return [of_beginning(tokenizer.split_lines(compose(each)), knows) for each in inputs]
        if self.task.has_encoder:  # older turns are meant to give way, so only the newest counts
            turns = [each.split("\n")[-1] if codec.context > 1 else each for each in inputs]
            inputs, most = [tidy(each, codec.first_sentence) for each in turns], codec.max_length
        return [of_tokens(tokenizer.split_lines(compose(each)), knows, most) for each in inputs]

    def compiled(self, settings: EvalSettings) -> Compiled:
        return self.generator(self.decoding(settings)).compiled(self.params)


@jitted(static=2)
def _top_state(network: Seq2Seq, has_encoder: bool, params: Params, grid: Array) -> Array:
    if has_encoder:
        return network.encode(params, grid).carries[-1][0]
    return network.decode(params, network.zero_state(grid.shape[1]), grid)[0].carries[-1][0]

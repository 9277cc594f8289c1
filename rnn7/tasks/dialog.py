"""Sequence to sequence: an encoder reads a prompt, and a decoder gives the reply."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn7.data import tokenizers, turns
from rnn7.data.dialog import read_conversations, read_dialogs
from rnn7.data.files import Document, compose
from rnn7.data.holdout import RawData
from rnn7.data.pairs import Pairs
from rnn7.data.readers import detection
from rnn7.data.reading import Reading
from rnn7.data.sequences import USUAL_PROMPT, Sequences, power_of_two
from rnn7.data.settings import DataSettings
from rnn7.data.turns import NO_TURN, Dialogs, Example, TokenizedTexts
from rnn7.data.vocabulary import END, SPECIALS, UNKNOWN, Vocabulary
from rnn7.flags.kinds import Flag, Given, boolean, integer, one_of
from rnn7.models.state import Params, State
from rnn7.tasks import metrics, notes
from rnn7.tasks.dataset import PREVIEWED, Description, sizes_of
from rnn7.tasks.generating import GeneratingTask, TextPreprocessor
from rnn7.tasks.metrics import Metrics

if TYPE_CHECKING:
    from rnn7.models.seq2seq import Seq2Seq

NEURALCONVO_DATA = "data/cornell_movie_dialogs"
NUM_SAMPLES, SAMPLED_FROM = 15, 1000  # With no validation data, the first training pairs serve.


class Dialog(GeneratingTask):
    name, summary, page = "dialog", "sequence to sequence", "chat"
    own_flags = (
        Flag("context", 1, integer(1, 1000), "Turns of the conversation that a prompt holds"),
        Flag("dataset", 0, integer(0), "Use the first N conversations; 0 is all"),
        boolean("firstSentence", "Cut each turn after its first sentence"),
        Flag("attention", False, None, "Let the decoder look back at the prompt", fixed=True),
        Flag(
            "sourceTokenizer",
            None,
            one_of(*tokenizers.NAMES),
            "Give the prompts this tokenizer and a vocabulary of their own",
            fixed=True,
        ),
    )
    flags = (
        "saveData",
        "languages",
        "replyAs",
        "maxLength",
        "bidirectional",
        "tieEmbeddings",
        "softmaxSamples",
    )
    tokenizer = "cased"
    data_kind, corpora = "dialogs", ("demo", "cornell", "multi30k", "cmudict")
    fields, formats = ("prompt", "reply"), detection.FORMATS
    has_encoder = True
    metrics = ("exact", "any_exact", "bleu", "chrf", "token_error_rate")
    lower_is_better = ("token_error_rate",)
    memorising_recipe = "faq"

    def defaults(self) -> Given:
        data = NEURALCONVO_DATA if os.path.isdir(NEURALCONVO_DATA) else "demo"
        return super().defaults() | {"data": data}

    # Training.

    def read(self, settings: DataSettings, pretrained: Any) -> RawData:
        data = read_dialogs(settings)
        if settings.save_data:
            data.save(settings.save_data, self.fields)
        return data

    def fit(
        self, data: RawData, settings: DataSettings, pretrained: TextPreprocessor | None
    ) -> tuple[TextPreprocessor, Pairs]:
        def fit_side(dialogs: Dialogs, tokenizer: str, start: Vocabulary | None) -> _Side:
            if start is None:
                texts = (turn for turn in dialogs.turns if turn != NO_TURN)
                start = Vocabulary(
                    tokenizers.new_tokenizer(tokenizer, texts, settings.max_vocab_size)
                )
            side = _Side.tokenize(dialogs, start, settings.max_length)
            side.vocabulary = start.grown(side.texts.token_counts(), settings.max_vocab_size)
            return side

        dialogs, source = data.examples["train"], None
        known_vocabulary, known_source = (
            (pretrained.vocabulary, pretrained.source) if pretrained else (None, None)
        )
        if source_tokenizer := settings.options["sourceTokenizer"]:
            prompts = fit_side(dialogs.only_prompts(), source_tokenizer, known_source)
            replies = fit_side(dialogs.only_replies(), settings.tokenizer, known_vocabulary)
            sides, source = [prompts, replies], prompts.vocabulary
        else:
            sides = [fit_side(dialogs, settings.tokenizer, known_vocabulary)]
        dialogs.keep_text_of_first(SAMPLED_FROM)  # Only `_samples` reads the text after this.
        preprocessor = TextPreprocessor(
            sides[-1].vocabulary,
            settings.max_length,
            settings.first_sentence,
            settings.context,
            source,
        )
        return preprocessor, _pairs(dialogs, sides, settings.max_length)

    def encode(
        self, preprocessor: TextPreprocessor, data: RawData, split: str, settings: DataSettings
    ) -> Pairs:
        dialogs, max_length = data.examples[split], preprocessor.max_length
        if preprocessor.source:
            sides = [
                _Side.tokenize(dialogs.only_prompts(), preprocessor.source, max_length),
                _Side.tokenize(dialogs.only_replies(), preprocessor.vocabulary, max_length),
            ]
        else:
            sides = [_Side.tokenize(dialogs, preprocessor.vocabulary, max_length)]
        return _pairs(dialogs, sides, max_length)

    def describe(
        self,
        preprocessor: TextPreprocessor,
        data: RawData,
        splits: dict[str, Pairs],
        pretrained: TextPreprocessor | None,
    ) -> Description:
        vocabulary, max_length = preprocessor.vocabulary, preprocessor.max_length
        prompt_vocabulary, train = preprocessor.prompt_vocabulary, splits["train"]
        unknown = {name: pairs.unknown_rate() for name, pairs in splits.items()}
        num_turns = sum(len(dialogs.turns) for dialogs in data.examples.values())
        num_cut = sum(pairs.num_truncated for pairs in splits.values())
        skipped = dict(data.reading.report.skipped)

        lines = [f"Pairs: {sizes_of(splits)}; {num_cut:,} turns cut to {max_length} tokens"]
        if preprocessor.context > 1 and not data.examples["train"].has_context():
            lines.append(f"--context {preprocessor.context}: no prompt here has a turn before it")
        if preprocessor.source:
            tokens = f"{len(vocabulary):,} {vocabulary.tokenizer.name} tokens"
            lines.append(f"Replies: {tokens} of their own")
        known_vocabulary = pretrained.prompt_vocabulary if pretrained else None
        lines.append(notes.vocabulary_note(prompt_vocabulary, known_vocabulary, unknown))

        preview = []
        for index in np.unique(np.linspace(0, len(train) - 1, PREVIEWED, dtype=int)):
            preview.append(f"> {prompt_vocabulary.show(train.prompts.at(index))}")
            preview.append(f"< {vocabulary.show(train.replies.at(index))}")

        facts = {"turns": num_turns, "cut_turns": num_cut, "skipped": skipped}
        warnings = [
            *notes.unknown_warnings(unknown),
            *notes.truncation_warnings(num_cut / num_turns, max_length),
            *notes.skipping_warnings(skipped, len(train)),
        ]
        facts = notes.vocabulary_facts(vocabulary, unknown) | facts
        return Description(lines, preview, facts, _samples(data), warnings)

    # From a prompt to a reply.

    def prompt_ids(self, preprocessor: TextPreprocessor, prompt: str) -> list[int]:
        return [_prompt_id(preprocessor, word[-1]) for word in _prompt_words(preprocessor, prompt)]

    def prompt_grid(self, preprocessor: TextPreprocessor, prompt: str) -> np.ndarray:
        ids = self.prompt_ids(preprocessor, prompt)
        steps = max(min(preprocessor.max_length, USUAL_PROMPT), len(ids))
        return Sequences.of([ids]).reversed(power_of_two(steps))

    def prompt_note(self, preprocessor: TextPreprocessor, prompt: str) -> str:
        if preprocessor.context > 1:  # Older turns are meant to be cut, so only the newest counts.
            prompt = prompt.split("\n")[-1]
        text = compose(turns.tidy(prompt, preprocessor.first_sentence))
        return notes.input_note(
            preprocessor.prompt_vocabulary.tokenizer.split_lines(text),
            lambda token: _prompt_id(preprocessor, token) != UNKNOWN,
            preprocessor.max_length,
        )

    def start(self, network: Seq2Seq, params: Params, grid: Any) -> tuple[State, Any]:
        return network.encode(params, grid), np.full(grid.shape[1], END, np.int32)

    def render(
        self, preprocessor: TextPreprocessor, prompt: str, chunks: Iterable[list[int]]
    ) -> Iterator[str]:
        """An id past the vocabulary's end is a word of the prompt, which keeps its own case."""
        vocabulary, tokens = preprocessor.vocabulary, list[str]()
        for token_id in itertools.chain.from_iterable(chunks):
            if token_id < len(vocabulary):
                tokens.append(vocabulary.tokens[token_id])
                continue
            if tokens and tokens[-1] in vocabulary.tokenizer.case_marks:
                tokens.pop()
            tokens += _prompt_words(preprocessor, prompt)[token_id - len(vocabulary)]
        if prompt.strip():  # A blank line gets a blank reply.
            yield vocabulary.join(tokens)

    # Testing.

    def read_examples(
        self, preprocessor: TextPreprocessor, documents: list[Document], reading: Reading
    ) -> Iterator[Example]:
        if _is_of_unstressed_phonemes(preprocessor.vocabulary) and reading.format == "auto":
            formats = {detection.evident_format(document, reading) for document in documents}
            if formats == {"cmudict"}:  # Naming the format drops the stress marks, as in training.
                reading.format = "cmudict"
        reading.context = preprocessor.context
        groups = read_conversations(documents, reading, preprocessor.first_sentence)
        return iter(Dialogs(itertools.chain.from_iterable(groups)))

    def example_ids(
        self, preprocessor: TextPreprocessor, example: Example
    ) -> tuple[list[int], list[int]]:
        prompt, reply = example
        target = preprocessor.vocabulary.encode(turns.tidy(reply, preprocessor.first_sentence))
        return self.prompt_ids(preprocessor, prompt), target

    def output_metrics(self, examples: Sequence[Example], outputs: Sequence[str]) -> Metrics:
        """`any_exact` counts each prompt once, and as right if its output is any of its replies."""
        first_outputs: dict[str, str] = {}
        for (prompt, _), output in zip(examples, outputs, strict=True):
            first_outputs.setdefault(prompt, output)
        num_right = len(first_outputs.items() & set(examples))
        text_metrics = metrics.of_texts(outputs, [reply for _, reply in examples])
        return text_metrics | {"any_exact": num_right / len(first_outputs)}


@dataclass
class _Side:
    """The turns that share a vocabulary: all of them, or else just the prompts or the replies."""

    texts: TokenizedTexts
    vocabulary: Vocabulary

    @classmethod
    def tokenize(cls, dialogs: Dialogs, vocabulary: Vocabulary, max_length: int) -> _Side:
        texts = TokenizedTexts(
            dialogs.turns, vocabulary.tokenizer, max_length, dialogs.has_context()
        )
        return cls(texts, vocabulary)


def _pairs(dialogs: Dialogs, sides: list[_Side], max_length: int) -> Pairs:
    """Takes the prompts from the first side, and the replies from the last."""
    pairs = [side.texts.pairs(dialogs, side.vocabulary, max_length) for side in sides]
    return Pairs(
        pairs[0].prompts, pairs[-1].replies, sum(side.texts.num_truncated for side in sides)
    )


def _samples(data: RawData) -> list[Example]:
    """Picks a few examples whose prompts differ."""
    examples = data.examples.get("valid") or itertools.islice(data.examples["train"], SAMPLED_FROM)
    distinct = list({example[0]: example for example in examples}.values())
    return distinct[:: max(len(distinct) // NUM_SAMPLES, 1)][:NUM_SAMPLES]


def _prompt_words(preprocessor: TextPreprocessor, prompt: str) -> list[list[str]]:
    lines = prompt.split("\n") if preprocessor.context > 1 else [prompt]
    said = [turns.tidy(line, preprocessor.first_sentence) for line in lines if line.strip()]
    tokenizer = preprocessor.prompt_vocabulary.tokenizer
    return turns.prompt_words(tokenizer, said[-preprocessor.context :], preprocessor.max_length)


def _prompt_id(preprocessor: TextPreprocessor, token: str) -> int:
    token_id = preprocessor.prompt_vocabulary.id(token)
    if token_id == UNKNOWN and preprocessor.source:
        # The prompts' vocabulary may have only lower case, as a pronouncing dictionary's does.
        return preprocessor.source.id(token.lower())
    return token_id


def _is_of_unstressed_phonemes(vocabulary: Vocabulary) -> bool:
    return all(token.isalpha() and token.isupper() for token in vocabulary.tokens[len(SPECIALS) :])

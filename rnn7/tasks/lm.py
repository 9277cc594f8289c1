"""Language models, which are decoders with no encoder: of running text, and of separate lines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn7.data.files import Document, compose
from rnn7.data.holdout import RawData, read_splits, stratified_split
from rnn7.data.pairs import Pairs
from rnn7.data.readers import lists, texts
from rnn7.data.reading import Reading
from rnn7.data.sequences import Sequences, power_of_two
from rnn7.data.settings import DataSettings
from rnn7.data.streams import Stream
from rnn7.data.text import read_lines, read_text
from rnn7.data.tokenizers import new_tokenizer
from rnn7.data.turns import Example, TokenizedTexts
from rnn7.data.vocabulary import END, UNKNOWN, Vocabulary
from rnn7.flags.kinds import MAX_STEPS, Flag, integer
from rnn7.models.state import Params, State
from rnn7.tasks import fingerprints, notes
from rnn7.tasks.dataset import Description, evenly_spaced, sizes_of
from rnn7.tasks.generating import GeneratingTask, TextPreprocessor

if TYPE_CHECKING:
    from rnn7.models.seq2seq import Seq2Seq

DEFAULT_LENGTH, PREVIEWED_TOKENS = 1000, 100
LOOK_BACK = 8  # Spacing and capitals can depend on so many earlier tokens.
# Validation runs every epoch, so its text is cut into sequences that run side by side. A test text
# is scored as one sequence, unless it is huge.
MIN_VALID_LENGTH, MIN_TEST_LENGTH = 4096, 2**20
NO_PROMPT = [("",)]

SEQ_LENGTH = Flag("seqLength", 50, integer(1, MAX_STEPS), "Time steps of truncated BPTT")


class ContinuingTask(GeneratingTask):
    """Continues the text of its prompt."""

    flags: tuple[str, ...] = ("saveData", "tieEmbeddings", "softmaxSamples")
    tokenizer, temperature = "char", 1.0
    fields, formats = ("text",), texts.FORMATS

    def prompt_ids(self, preprocessor: TextPreprocessor, prompt: str) -> list[int]:
        vocabulary = preprocessor.vocabulary
        return [vocabulary.id(token) for token in _prompt_tokens(vocabulary, prompt)]

    def prompt_grid(self, preprocessor: TextPreprocessor, prompt: str) -> np.ndarray:
        ids = [END, *self.prompt_ids(preprocessor, prompt)]
        # Reversing twice keeps the order, and leaves the padding on the left.
        return Sequences.of([ids[::-1]]).reversed(power_of_two(len(ids)))

    def prompt_note(self, preprocessor: TextPreprocessor, prompt: str) -> str:
        vocabulary = preprocessor.vocabulary
        tokens = _prompt_tokens(vocabulary, prompt)

        def knows(token: str) -> bool:
            return vocabulary.id(token) != UNKNOWN

        if self.stop == END:
            return notes.prefix_note(tokens, knows)
        return notes.input_note(tokens, knows, None)

    def start(self, network: Seq2Seq, params: Params, grid: Any) -> tuple[State, Any]:
        return network.advance(params, network.zero_state(grid.shape[1]), grid[:-1]), grid[-1]

    def render(
        self, preprocessor: TextPreprocessor, prompt: str, chunks: Iterable[list[int]]
    ) -> Iterator[str]:
        decode, previous = preprocessor.vocabulary.decode, self.prompt_ids(preprocessor, prompt)
        has_own_space = prompt.endswith(" ") and not decode(previous).endswith(" ")
        yield prompt
        for chunk in chunks:
            previous = previous[-LOOK_BACK:]
            text = decode(previous + chunk)[len(decode(previous)) :]
            yield text.removeprefix(" ") if has_own_space else text
            previous, has_own_space = previous + chunk, False

    def example_ids(
        self, preprocessor: TextPreprocessor, example: Example
    ) -> tuple[list[int], list[int]]:
        return [], preprocessor.vocabulary.encode(example[0])

    def caption(self, prompt: str, output: str) -> str:
        return output


class LanguageModel(ContinuingTask):
    """Learns running text by truncated BPTT."""

    name, summary, page = "lm", "language model", "text"
    own_flags = (SEQ_LENGTH,)
    data_kind, corpora = "running text", ("tinyshakespeare", "ptb")
    carries_state, stop = True, -1

    def read(self, settings: DataSettings, pretrained: TextPreprocessor | None) -> RawData:
        return read_text(settings, pretrained.vocabulary.tokenizer if pretrained else None)

    def fit(
        self, data: RawData, settings: DataSettings, pretrained: TextPreprocessor | None
    ) -> tuple[TextPreprocessor, Stream]:
        text = data.examples["train"]
        start = pretrained.vocabulary if pretrained else Vocabulary(text.tokenizer)
        vocabulary = start.grown(text.numbering.by_token(text.counts()), settings.max_vocab_size)
        preprocessor = TextPreprocessor(vocabulary, settings.max_length, truncates_prompts=False)
        return preprocessor, self.encode(preprocessor, data, "train", settings)

    def encode(
        self, preprocessor: TextPreprocessor, data: RawData, split: str, settings: DataSettings
    ) -> Stream:
        text = data.examples[split]
        min_length = MIN_TEST_LENGTH if split == "test" else MIN_VALID_LENGTH
        ids = preprocessor.vocabulary.ids(text.numbering)
        return Stream(text, ids, settings.seq_length, min_length)

    def describe(
        self,
        preprocessor: TextPreprocessor,
        data: RawData,
        splits: dict[str, Stream],
        pretrained: TextPreprocessor | None,
    ) -> Description:
        vocabulary, train = preprocessor.vocabulary, splits["train"]
        unknown = {
            name: float(stream.target_counts(len(vocabulary))[UNKNOWN] / len(stream))
            for name, stream in splits.items()
        }
        known_vocabulary = pretrained.vocabulary if pretrained else None
        vocabulary_note = notes.vocabulary_note(vocabulary, known_vocabulary, unknown)
        return Description(
            [f"Tokens: {sizes_of(splits)}", vocabulary_note],
            [vocabulary.show(train.ids[next(train.text.chunks())[:PREVIEWED_TOKENS]])],
            notes.vocabulary_facts(vocabulary, unknown),
            NO_PROMPT,
            notes.unknown_warnings(unknown),
        )

    def fingerprint(self, preprocessor: TextPreprocessor, data: Any, splits: dict[str, Any]) -> str:
        return fingerprints.of_streams(preprocessor.vocabulary, list(splits.values()))

    def default_length(self, preprocessor: TextPreprocessor) -> int:
        return DEFAULT_LENGTH

    def read_examples(
        self, preprocessor: TextPreprocessor, documents: list[Document], reading: Reading
    ) -> Iterator[Example]:
        return ((line,) for line in read_lines(documents, reading))

    def test_examples(self, examples: list[Example]) -> list[Example]:
        """The lines are scored as one text, as a run's test split is."""
        return [("\n".join(line for (line,) in examples),)]


class Lines(ContinuingTask):
    """Learns separate lines, such as names, each of which starts from a fresh state."""

    name, summary, page = "lines", "each line on its own", "lines"
    flags = ("maxLength", *ContinuingTask.flags)
    max_length, count = 1000, 10
    data_kind, corpora = "separate lines", ("names",)

    def read(self, settings: DataSettings, pretrained: Any) -> RawData:
        def read(documents: Sequence[Document], reading: Reading, split: str) -> list[Example]:
            return list(lists.read(documents, reading))

        data = read_splits(settings, read, stratified_split, self.fields)
        if settings.save_data:
            data.save(settings.save_data, self.fields)
        return data

    def fit(
        self, data: RawData, settings: DataSettings, pretrained: TextPreprocessor | None
    ) -> tuple[TextPreprocessor, Pairs]:
        lines = [line for (line,) in data.examples["train"]]
        if pretrained:
            start = pretrained.vocabulary
        else:
            start = Vocabulary(new_tokenizer(settings.tokenizer, lines, settings.max_vocab_size))
        tokenized = TokenizedTexts(lines, start.tokenizer, settings.max_length)
        vocabulary = start.grown(tokenized.token_counts(), settings.max_vocab_size)
        preprocessor = TextPreprocessor(vocabulary, settings.max_length, truncates_prompts=False)
        return preprocessor, _as_replies(tokenized, vocabulary)

    def encode(
        self, preprocessor: TextPreprocessor, data: RawData, split: str, settings: DataSettings
    ) -> Pairs:
        lines, vocabulary = (line for (line,) in data.examples[split]), preprocessor.vocabulary
        return _as_replies(
            TokenizedTexts(lines, vocabulary.tokenizer, settings.max_length), vocabulary
        )

    def describe(
        self,
        preprocessor: TextPreprocessor,
        data: RawData,
        splits: dict[str, Pairs],
        pretrained: TextPreprocessor | None,
    ) -> Description:
        vocabulary, max_length = preprocessor.vocabulary, preprocessor.max_length
        unknown = {name: pairs.unknown_rate() for name, pairs in splits.items()}
        num_cut = sum(pairs.num_truncated for pairs in splits.values())
        known_vocabulary = pretrained.vocabulary if pretrained else None
        description = notes.describe_texts(
            data, vocabulary, known_vocabulary, unknown, num_cut, max_length
        )
        lines = evenly_spaced(data.examples["train"])
        preview = [vocabulary.show(vocabulary.encode(line)[:max_length]) for (line,) in lines]
        return description._replace(preview=preview, samples=NO_PROMPT)

    def read_examples(
        self, preprocessor: TextPreprocessor, documents: list[Document], reading: Reading
    ) -> Iterator[Example]:
        return lists.read(documents, reading)


def _prompt_tokens(vocabulary: Vocabulary, prompt: str) -> list[str]:
    """A token that the model knows only in lower case is read so, since phones add capitals."""
    tokens = []
    for token in vocabulary.tokenizer.split_lines(compose(prompt)):
        is_known_only_in_lower_case = (
            vocabulary.id(token) == UNKNOWN and vocabulary.id(token.lower()) != UNKNOWN
        )
        tokens.append(token.lower() if is_known_only_in_lower_case else token)
    return tokens


def _as_replies(tokenized: TokenizedTexts, vocabulary: Vocabulary) -> Pairs:
    lines = tokenized.encoded(vocabulary)
    return Pairs(lines.emptied(), lines, tokenized.num_truncated)

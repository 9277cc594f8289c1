"""What the tasks that read text have in common: a vocabulary, and tokens to count."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

from rnn7.data.batch import TOKENS, Batches, Fields
from rnn7.data.corpus import Corpus
from rnn7.data.examples import NOT_ASKED_FOR, NOT_TO_BE_LEARNT
from rnn7.data.readers.messages import ASIDES
from rnn7.data.settings import DataSettings
from rnn7.data.vocabulary import Vocabulary
from rnn7.data.word_dropout import WordDropout
from rnn7.flags.kinds import Given
from rnn7.tasks.base import Task
from rnn7.tasks.config import Codec, Header

ADDED_FIELDS = ("context", "never_empty", "copies_unknown")  # what the first release's models lack
WARNING_SHARE = 0.1  # of the data
SKIPPED_ON_PURPOSE = (
    *ASIDES,
    NOT_ASKED_FOR,
    NOT_TO_BE_LEARNT,
    "rejected reply",
    "repeated",
    "blank line",
)


@dataclass(frozen=True)
class TextCodec(Codec):
    vocabulary: Vocabulary
    max_length: int  # tokens read of a prompt
    first_sentence: bool = False
    context: int = 1  # turns in a prompt
    never_empty: bool = False  # an output must have a token that shows
    copies_unknown: bool = False  # an unknown word in a reply stands for one of the prompt's

    batch_fields: ClassVar[Fields] = TOKENS

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.vocabulary), len(self.vocabulary.labels or self.vocabulary)

    def to_header(self) -> Header:
        header = {"max_length": self.max_length, "first_sentence": self.first_sentence}
        later = {name: getattr(self, name) for name in ADDED_FIELDS}
        later = {name: each for name, each in later.items() if each != getattr(TextCodec, name)}
        return header | later | self.vocabulary.to_header()

    @classmethod
    def from_header(cls, header: Header) -> Self:
        later = {name: header[name] for name in ADDED_FIELDS if name in header}
        return cls(
            Vocabulary.from_header(header), header["max_length"], header["first_sentence"], **later
        )

    def flags(self) -> Given:
        flags: Given = {
            "maxLength": str(self.max_length),
            "firstSentence": self.first_sentence,
            "context": str(self.context),
        }
        if source := self.vocabulary.source:
            flags["sourceTokenizer"] = source.tokenizer.name
        tokenizer = self.vocabulary.tokenizer.name
        return flags if tokenizer == "neuralconvo" else flags | {"tokenizer": tokenizer}


class TextTask(Task):
    tokenizer: str  # the default, as is the next
    max_length = 50
    unit, has_perplexity = "tokens", True

    def defaults(self) -> Given:
        return super().defaults() | {"tokenizer": self.tokenizer, "maxLength": str(self.max_length)}

    @abstractmethod
    def read(self, settings: DataSettings, known: Vocabulary | None) -> Corpus:
        """`known` is the vocabulary of the model that training starts from, if there is one."""

    def dataset(self, settings: DataSettings, known: TextCodec | None) -> Corpus:
        return self.read(settings, known.vocabulary if known else None)

    def augmented(self, batches: Batches, settings: DataSettings) -> Batches:
        return WordDropout(batches, settings.word_dropout) if settings.word_dropout else batches

    def warnings(
        self, codec: TextCodec, dataset: Corpus, answer: Callable[[str], str]
    ) -> Iterator[str]:
        counts = dataset.counts
        for split, rate in counts["unknown_rate"].items():
            if rate > WARNING_SHARE:
                remedy = "raise --maxVocabSize" if split == "train" else "add data"
                problem = f"{rate:.0%} of the {split} tokens are unknown"
                yield f"{problem}; {remedy}, or use --tokenizer bpe"
                break
        if (cut := counts.get("cut_turns", 0) / counts.get("turns", 1)) > WARNING_SHARE:
            yield f"{cut:.0%} of the texts were cut to {codec.max_length} tokens; raise --maxLength"
        lost = Counter(
            {
                why: n
                for why, n in counts.get("skipped", {}).items()
                if why not in SKIPPED_ON_PURPOSE
            }
        )
        if lost.total() > WARNING_SHARE * (lost.total() + len(dataset.train)):
            ((why, count),) = lost.most_common(1)
            yield (
                f'{lost.total():,} records were dropped, {count:,} of them as "{why}"; mend the '
                "file, and check what is read with --dryRun --saveData"
            )

"""A tagger: entities, slots, chunks or parts of speech."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn7.data import holdout, schemes, vector_files
from rnn7.data.batch import Batches
from rnn7.data.corpus import Corpus
from rnn7.data.files import Document
from rnn7.data.lexicon import Lexicon
from rnn7.data.pairs import Pairs, Sequences
from rnn7.data.readers import tagged
from rnn7.data.reading import Reading
from rnn7.data.schemes import PLAIN
from rnn7.data.sentences import RowDropout, Sentences
from rnn7.data.settings import DataSettings
from rnn7.data.subwords import affixes
from rnn7.data.tokenizers import Words as WordTokenizer
from rnn7.data.vocabulary import UNKNOWN, Vocabulary
from rnn7.models.settings import Architecture
from rnn7.system.console import listed
from rnn7.system.errors import BadInput
from rnn7.tasks.auto import Budget, Plan, cost
from rnn7.tasks.config import Header, ModelConfig, Texts
from rnn7.tasks.from_text import VECTORS
from rnn7.tasks.metrics import Metrics
from rnn7.tasks.predicting import SHOWN, Baseline, PredictingTask
from rnn7.tasks.settings import TaskSettings
from rnn7.tasks.tag_codec import TagCodec, of_tags, spans_or_tags
from rnn7.tasks.text import TextTask

if TYPE_CHECKING:
    from rnn7.models.tagger import Tagger
    from rnn7.models.weights import Params

OVERHEAD = 150_000  # a word's work outside the recurrent layer, as so many weights


@dataclass(frozen=True)
class TaggedCorpus(Corpus):
    codec: TagCodec = field(kw_only=True)
    training: list[Texts] = field(kw_only=True)


class Tag(TextTask, PredictingTask):
    name, summary = "tag", "a label for each word"
    own_flags = (VECTORS,)
    flags = ("bidirectional",)
    tokenizer, select_by, default_recipe = "whitespace", "f1", "auto"
    data_kind, unit = "tagged sentences", "words"
    fields, formats = ("words", "tags"), tagged.FORMATS
    metrics = ("accuracy", "f1")

    def auto(self, dataset: TaggedCorpus, budget: Budget) -> Plan:
        """docs/tagging.md says these rules in words."""
        sentences, words = len(dataset.train), dataset.counts["train_words"]
        size = budget.get("batchSize", 8 if sentences < 400 else 16 if sentences < 3000 else 32)
        steps, units = math.ceil(sentences / size), budget.get("hiddenSize", 256)
        flags = {
            "cell": "gru",
            "bidirectional": True,
            "hiddenSize": units,
            "embeddingSize": min(units, 128),
            "dropout": 0.3,
            "wordDropout": 0.2,
            "labelSmoothing": 0.05,
            "uniform": 0.1,
            "batchSize": size,
            "learningRate": 0.006,
            "maxEpoch": max(8, math.ceil(1200 / steps)),
        }
        return Plan(flags, cost(2 * budget.layer_weights(128, units // 2) + OVERHEAD, words, steps))

    def parse(self, documents: Sequence[Document], reading: Reading) -> Iterator[Texts]:
        return tagged.read(documents, reading)

    def read(self, settings: DataSettings, known: Vocabulary | None) -> Corpus:
        return self.dataset(settings, None)

    def dataset(self, settings: DataSettings, known: Any) -> TaggedCorpus:
        if settings.tokenizer not in (None, self.tokenizer):
            raise BadInput("--tokenizer: a tagger's words are those of its data; leave it out")
        splits, notes, reading = holdout.read_splits(settings, self.parse, self.fields, False)
        train = splits["train"]
        scheme = schemes.scheme_of(tags.split() for _, tags in train)
        if known and (scheme == PLAIN) != (known.scheme == PLAIN):
            raise BadInput(
                f"--initFrom: its tags are {known.scheme}, and the data's {scheme}; start anew"
            )
        codec = replace(known or _fresh(train, settings, notes), scheme=scheme)
        column = reading.report.chosen[-1] if reading.report.chosen else ""
        codec = replace(codec.grown(train, settings.max_vocab_size), column=column)
        codec = replace(codec, asked=reading.columns or (), outside_penalty=0)
        if len(codec.tags) < 2:
            raise BadInput(f"{settings.data}: every tag is {codec.tags[0]}; check --columns")
        found = {name: _sentences(examples, codec) for name, examples in splits.items()}
        unknown = {name: _unknown_rate(each) for name, each in found.items()}
        spans = Counter(it.label for _, tags in train for it in spans_or_tags(tags.split(), scheme))
        sizes = (f"{len(it):,} {name} ({len(it.tags.ids):,} words)" for name, it in found.items())
        digest = hashlib.sha256(json.dumps([codec.to_header(), splits]).encode())
        digest.update(b"".join(each.tobytes() for each in codec.arrays().values()))
        kind = "Tags" if scheme == PLAIN else f"Scheme: {scheme}. Spans"
        shown = [each for each in train if set(each[1].split()) != {schemes.OUTSIDE}]
        return TaggedCorpus(
            codec.lexicon.vocabulary,
            found["train"],
            found.get("valid"),
            found.get("test"),
            np.bincount(found["train"].tags.ids, minlength=len(codec.tags)),
            digest.hexdigest(),
            counts={
                "train_words": len(found["train"].tags.ids),
                "scheme": scheme,
                "skipped": dict(reading.report.skipped),
                "unknown_rate": unknown,
            },
            notes=[
                *notes,
                f"Sentences: {', '.join(sizes)}",
                f"{kind}: {listed((f'{it} ({n:,})' for it, n in spans.most_common()), 50)}",
                *unseen(splits, codec),
                *_misspelt(codec),
                f"Such as: {self.caption(*min(shown[:50], key=lambda it: abs(len(it[0]) - 60)))}",
            ],
            examples=[self.caption(*each) for each in shown[:: -(-len(shown) // SHOWN)]],
            prompt=min(splits.get("valid", train)[:50], key=lambda it: abs(len(it[0]) - 50))[0],
            held_out={name: examples for name, examples in splits.items() if name != "train"},
            codec=codec,
            training=train,
        )

    def augmented(self, batches: Batches, settings: DataSettings) -> Batches:
        rate = settings.word_dropout
        return RowDropout(batches, rate) if rate else batches

    def codec(self, settings: TaskSettings, dataset: TaggedCorpus) -> TagCodec:
        return dataset.codec

    def saved_codec(self, header: Header) -> TagCodec:
        return TagCodec.from_header(header)

    def network(
        self, architecture: Architecture, precision: str = "float32", kernel: str = "jax"
    ) -> Tagger:
        from rnn7.models.tagger import Tagger

        return Tagger(architecture, precision, kernel)

    def shapes(self, config: ModelConfig[TagCodec]) -> Params:
        codec = config.codec
        return self.network(config.architecture).shapes(*codec.sizes, codec.lexicon.sizes)

    def assess(self, codec: Any, outputs: list[np.ndarray], targets: Sequence[str]) -> Metrics:
        return codec.measured(outputs, targets)

    def calibration_note(self, codec: Any, examples: int) -> str:
        note = f"Calibration: O is {codec.outside_penalty:g} nats less likely, as validation showed"
        return note if codec.outside_penalty else ""

    def baseline(self, dataset: TaggedCorpus, split: str) -> Baseline:
        counts: dict[str | None, Counter[str]] = defaultdict(Counter)
        for words, tags in dataset.training:
            for word, tag in zip(words.split(" "), tags.split(), strict=True):
                counts[word][tag] += 1
        rare = sum((each for each in counts.values() if each.total() == 1), Counter[str]())
        usual = {word: each.most_common(1)[0][0] for word, each in counts.items()}
        other = max(rare, key=rare.__getitem__, default=schemes.OUTSIDE)
        examples = dataset.held_out[split]
        found = [[usual.get(each, other) for each in words.split(" ")] for words, _ in examples]
        scores = of_tags(found, [tags.split() for _, tags in examples], dataset.codec.scheme)
        return Baseline("each word's commonest tag", scores, "f1")

    def warnings(self, codec: Any, dataset: Corpus, answer: Callable[[str], str]) -> Iterator[str]:
        """A new word is no loss, for it is read by its pieces."""
        dataset = replace(dataset, counts=dataset.counts | {"unknown_rate": {}})
        return super().warnings(codec, dataset, answer)

    def caption(self, prompt: str, output: str) -> str:
        pairs = zip(prompt.split(" "), output.split(), strict=False)
        return " ".join(word if tag == schemes.OUTSIDE else f"{word}/{tag}" for word, tag in pairs)


def _fresh(train: Sequence[Texts], settings: DataSettings, notes: list[str]) -> TagCodec:
    """It knows how the words were split, and any vectors, of which it adds a note."""
    counts = Counter(word for words, _ in train for word in words.split(" "))
    vectors = None
    if name := settings.options.get("vectors"):
        vectors, note = vector_files.read(name, counts)
        notes.append(note)
    hyphenated = sum(
        count for word, count in counts.items() if "-" in word[1:-1] and word[0].isalpha()
    )
    return TagCodec(
        Lexicon(Vocabulary(WordTokenizer()), affixes, vectors=vectors),
        PLAIN,
        parts_hyphens=counts["-"] > hyphenated,
        is_caseless=all(word == word.lower() for word in counts),
    )


def _sentences(examples: Sequence[Texts], codec: TagCodec) -> Sentences:
    words, entries = codec.numbered([each[0] for each in examples])
    tags = Sequences.of([codec.target_ids(each[1]) for each in examples])
    pairs = Pairs(words, words.emptied(), np.arange(len(examples), dtype=np.int32))
    return Sentences(pairs, codec.lexicon, entries, tags=tags, texts=[each[0] for each in examples])


def _unknown_rate(split: Sentences) -> float:
    return float(np.mean(split.entries.rows[split.pairs.prompts.ids] == UNKNOWN))


def _misspelt(codec: TagCodec) -> Iterator[str]:
    odd = [each for each in codec.types if re.fullmatch(r"B[-_].+|.+[-_]B", each)]
    if odd and codec.scheme in (PLAIN, schemes.BARE):
        yield f"Note: {odd[0]} begins no span here; for spans, write all tags as B-PER, I-PER and O"


def unseen(splits: Mapping[str, Sequence[Texts]], codec: TagCodec) -> Iterator[str]:
    for name, examples in splits.items():
        spans = (spans_or_tags(tags.split(), codec.scheme) for _, tags in examples)
        found = {each.label for sentence in spans for each in sentence}
        if found and found.isdisjoint(codec.types):
            raise BadInput(
                f"training has none of the {name} data's tags, {listed(sorted(found))}; "
                "spell them alike, or check --columns"
            )
        if unseen := sorted(found.difference(codec.types)):
            yield f"Note: training never has the {name} data's {listed(unseen)}"

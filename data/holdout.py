"""Reads examples that each stand alone, split by split, and holds some out for validation."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rnn7.data import saved
from rnn7.data.dialog import hold_out
from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.records.choice import UnknownColumns
from rnn7.data.settings import DataSettings
from rnn7.data.sources import find_sources
from rnn7.data.turns import Example
from rnn7.system.errors import BadInput

Splits = dict[str, list[Example]]  # an example is (text,) or (text, label)
Reader = Callable[[Sequence[Document], Reading], Iterator[Example]]


def read_splits(
    settings: DataSettings, reader: Reader, fields: tuple[str, ...], by_label: bool = True
) -> tuple[Splits, list[str], Reading]:
    """`by_label` holds out a share of each label."""
    sources, reading = find_sources(settings), settings.reading()
    reading.report.unused_files |= sources.skipped_files
    splits = {"train": list(reader(sources.train, reading))}
    if not splits["train"]:
        problem = f"{settings.data}: holds no {' with a '.join(fields)}; check the file"
        raise BadInput("\n".join([problem, *reading.notes()]))
    if not sources.valid:
        split = _stratified if by_label else hold_out
        splits["train"], splits["valid"] = split(splits["train"], settings.valid_fraction)
    for name, documents in (("valid", sources.valid), ("test", sources.test)):
        if any(each.stored_size for each in documents):  # an empty file stands for no split
            try:
                splits[name] = list(reader(documents, reading))
            except UnknownColumns:  # a competition's test file has no labels
                if name == "valid" or settings.test_data:
                    raise
                sources = sources._replace(test=[])
    splits = {name: examples for name, examples in splits.items() if examples}
    notes = [*reading.notes(), *sources.notes()]
    if "valid" not in splits and settings.valid_fraction and not sources.valid:
        notes.append("Too few examples to hold any out, so there is no validation")
    if settings.save_data:
        records = {
            name: [dict(zip(fields, each, strict=True)) for each in examples]
            for name, examples in splits.items()
        }
        notes.append(saved.write(Path(settings.save_data), records))
    return splits, notes, reading


def _stratified(examples: list[Example], fraction: float) -> tuple[list[Example], list[Example]]:
    """Holds out that share of each label's distinct texts, and every repeat of them.

    It holds none out if most texts are of classes too small to spare one.
    """
    by_label: dict[Example, list[str]] = {}
    for example in dict.fromkeys(examples):
        by_label.setdefault(example[1:], []).append(example[0])
    held = {text for texts in by_label.values() for text in hold_out(texts, fraction)[1]}
    kept = [each for each in examples if each[0] not in held]
    valid = [each for each in examples if each[0] in held]
    covered = sum(len(by_label[label]) for label in {each[1:] for each in valid})
    is_fair = kept and 2 * covered > sum(map(len, by_label.values()))
    return (kept, valid) if is_fair else (examples, [])

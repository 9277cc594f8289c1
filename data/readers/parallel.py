"""Parallel text: two files whose lines correspond, and whose paths differ in one word."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from rnn7.data import splits
from rnn7.data.files import PACKED, Document, file_document, lower_words
from rnn7.data.readers.messages import Conversation, turns
from rnn7.data.reading import Reading, at
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

SIDES = [
    tuple(pair.split("/"))
    for pair in (
        "src/tgt src/trg src/dst src/tar src/targ source/target sources/targets enc/dec from/to "
        "in/out input/output inputs/outputs input/target question/answer questions/answers "
        "prompt/reply prompts/replies prompt/response prompts/responses context/response "
        "query/response post/response"
    ).split()
]
SURE_HALF = re.compile(r"\.(enc|dec)$|(?<![a-z])(src|tgt|trg)(?![a-z])")
WORD = re.compile(r"([a-z]+)")
WITH_REGION = re.compile(r"([a-z]+)[-_](?:[a-z]{2}|[a-z]{4})(?![a-z])")  # pt-br, or eng_latn
LANGUAGES = set(
    "af am ar az be bg bn bs ca ch cn cs cy cz da de el en eo es et eu fa fi fr ga gl gu ha he hi "
    "hr hu hy id ig is it ja jp ka kk km kn ko ku ky la lb lo lt lv mk ml mn mr ms mt my nb ne nl "
    "nn no pa pl ps pt ro ru si sk sl so sq sr sv sw ta te tg th tl tr tt ug uk ur uz vi xh yo zh "
    "zu ara ces chi cmn deu dut eng fin fra fre ger hin ita jpn kor nld pol por ron rus spa swe "
    "tur ukr vie zho arabic chinese czech dutch english french german hindi italian japanese "
    "korean polish portuguese romanian russian spanish swedish turkish vietnamese".split()
)


def matched(
    found: Sequence[Document], reading: Reading, is_bare: Callable[[Document], bool]
) -> tuple[list[tuple[Document, Document]], list[Document]]:
    """The sources with their targets, and the other files. A file named alone finds its twin."""
    named = {_plain(each.path): each for each in found}
    every = (_beside(found[0]) if len(found) == 1 else {}) | named
    pairs, rest = [], dict(named)
    for sides in [reading.languages] if reading.languages else SIDES:
        for path in sorted(every):
            twin = next((each for each in _swapped(path, *sides) if each in every), None)
            if twin and rest.keys() & {path, twin}:
                pairs.append((every[path], every[twin]))
                rest.pop(path, None)
                rest.pop(twin, None)
    if reading.languages and not pairs:
        raise _no_pair(found, *reading.languages)
    if not reading.languages:
        _refuse_languages(every, rest, reading)
        _refuse_twins(every, rest, is_bare, reading)
        for document in rest.values():
            if SURE_HALF.search(document.name.name):
                raise BadInput(
                    f"{document.path}: put its other half beside it, or move it away"
                    f"{_or_transcript(reading)}"
                )
    return pairs, list(rest.values())


def read(sources: Document, targets: Document, reading: Reading) -> Iterator[Conversation]:
    reading.report.found(sources, f"prompts, line by line with {Path(targets.path).name}")
    for source, target in itertools.zip_longest(reading.lines(sources), reading.lines(targets)):
        number, text = source or target
        if source and target:
            if source[1].strip() or target[1].strip():
                yield turns([source[1], target[1]], at(sources, number))
        elif text.strip():
            longer, shorter = (sources, targets) if source else (targets, sources)
            raise BadInput(
                f"{at(longer, number)}: {shorter.path} has no such line, so the pairs may be out "
                "of step; give both files the same number of lines"
            )


def _no_pair(found: Sequence[Document], source: str, target: str) -> BadInput:
    problem = f"no two files are named alike but for {source} and {target}"
    for path in (each.path for each in found):
        for twin in (*_swapped(path, source, target), *_swapped(path, target, source)):
            return BadInput(f"{path}: {problem}, as {twin} is missing; add it, or move this away")
    names = listed(Path(each.path).name for each in found)
    return BadInput(f"{found[0].path}: {problem}; check those words against {names}")


def _or_transcript(reading: Reading) -> str:
    """Not for one who has said that the files are parallel."""
    return "; if a file has a turn a line, add --format transcript" * (reading.format == "auto")


def _refuse_languages(
    every: Mapping[str, Document], rest: Mapping[str, Document], reading: Reading
) -> None:
    groups: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for path in every:
        for word in (*WORD.finditer(path), *WITH_REGION.finditer(path)):
            if word[1] in LANGUAGES:
                groups[path[: word.start()], path[word.end() :]][word[0]] = path
    for group in groups.values():
        if len(group) > 1 and rest.keys() & group.values():
            first, second, *_ = sorted(group, key=lambda name: (not name.startswith("en"), name))
            raise BadInput(
                f"{every[group[first]].path} and {every[group[second]].path} seem to be "
                f"translations; name the source and the target, as in "
                f"--languages {first},{second}{_or_transcript(reading)}"
            )


def _refuse_twins(
    every: Mapping[str, Document],
    rest: Mapping[str, Document],
    is_bare: Callable[[Document], bool],
    reading: Reading,
) -> None:
    """Files named alike but for any one word are suspect if they have just as many lines."""
    groups: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for path in sorted(every):
        for word in WORD.finditer(path):
            if not splits.is_split(word[0]):
                groups[path[: word.start()], path[word.end() :]][word[0]] = path
    for group in groups.values():
        if len(group) < 2 or not rest.keys() & group.values():
            continue
        documents = [every[path] for path in group.values()]
        if not all(map(is_bare, documents)):
            continue
        counts = (sum(bool(text.strip()) for _, text in reading.lines(it)) for it in documents)
        if (count := next(counts)) > 2 and all(each == count for each in counts):
            raise BadInput(
                f"{documents[0].path} and {documents[1].path} both have {count:,} lines. If those "
                f"correspond, name the source and the target, as in --languages "
                f"{','.join(list(group)[:2])}{_or_transcript(reading)}"
            )


def _swapped(path: str, word: str, other: str) -> Iterator[str]:
    for found in reversed(
        [*re.finditer(rf"(?<![a-z]){re.escape(lower_words(word))}(?![a-z])", path)]
    ):
        yield path[: found.start()] + lower_words(other) + path[found.end() :]


def _beside(document: Document) -> dict[str, Document]:
    path = Path(document.path)
    if not path.is_file():  # it is in an archive
        return {}
    files = (each for each in path.parent.iterdir() if each.is_file())
    return {_plain(str(each)): file_document(each) for each in files}


def _plain(path: str) -> str:
    return PACKED.sub("", lower_words(path))

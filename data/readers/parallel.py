"""Parallel text: two files whose lines correspond, and whose paths differ in one word."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from rnn7.data.files import COMPRESSED_SUFFIX, Document, file_document, lower_words
from rnn7.data.readers.messages import Conversation, conversation_of
from rnn7.data.reading import Reading, at
from rnn7.data.splits import is_split
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

SIDE_NAMES = [
    tuple(pair.split("/"))
    for pair in (
        "src/tgt src/trg src/dst src/tar src/targ source/target sources/targets enc/dec from/to "
        "in/out input/output inputs/outputs input/target question/answer questions/answers "
        "prompt/reply prompts/replies prompt/response prompts/responses context/response "
        "query/response post/response"
    ).split()
]
NAMED_AS_ONE_SIDE = re.compile(r"\.(enc|dec)$|(?<![a-z])(src|tgt|trg)(?![a-z])")
WORD = re.compile(r"([a-z]+)")
WORD_WITH_REGION = re.compile(r"([a-z]+)[-_](?:[a-z]{2}|[a-z]{4})(?![a-z])")  # pt-br or eng_latn
LANGUAGES = set(
    "af am ar az be bg bn bs ca ch cn cs cy cz da de el en eo es et eu fa fi fr ga gl gu ha he hi "
    "hr hu hy id ig is it ja jp ka kk km kn ko ku ky la lb lo lt lv mk ml mn mr ms mt my nb ne nl "
    "nn no pa pl ps pt ro ru si sk sl so sq sr sv sw ta te tg th tl tr tt ug uk ur uz vi xh yo zh "
    "zu ara ces chi cmn deu dut eng fin fra fre ger hin ita jpn kor nld pol por ron rus spa swe "
    "tur ukr vie zho arabic chinese czech dutch english french german hindi italian japanese "
    "korean polish portuguese romanian russian spanish swedish turkish vietnamese".split()
)
MIN_LINES_TO_SUSPECT = 3  # shorter files may have equal line counts by chance


def match_files(
    documents: Sequence[Document], reading: Reading, is_plain: Callable[[Document], bool]
) -> tuple[list[tuple[Document, Document]], list[Document]]:
    """Returns the pairs of a source and a target file, and the files that are in no pair.

    The other side of a single file is looked for in its folder. Files that seem to be parallel,
    but whose names do not show which is the source, are refused.
    """
    unpaired = {_normalized(document.path): document for document in documents}
    by_path = (_siblings(documents[0]) if len(documents) == 1 else {}) | unpaired
    pairs = []
    for side_names in [reading.languages] if reading.languages else SIDE_NAMES:
        for source in sorted(by_path):
            targets = [path for path in _replace_word(source, *side_names) if path in by_path]
            if targets and (source in unpaired or targets[0] in unpaired):
                pairs.append((by_path[source], by_path[targets[0]]))
                unpaired.pop(source, None)
                unpaired.pop(targets[0], None)
    if reading.languages and not pairs:
        raise _no_pair_error(documents, *reading.languages)
    if not reading.languages and (problem := _suspect_files(by_path, unpaired, is_plain, reading)):
        if reading.format == "auto":
            problem += "; if a file has a turn a line, add --format transcript"
        raise BadInput(problem)
    return pairs, list(unpaired.values())


def read(sources: Document, targets: Document, reading: Reading) -> Iterator[Conversation]:
    reading.report.found(sources, f"prompts, line by line with {Path(targets.path).name}")
    for source, target in itertools.zip_longest(reading.lines(sources), reading.lines(targets)):
        number, text = source or target
        if source and target:
            _, reply = target
            if text.strip() or reply.strip():
                yield conversation_of([text, reply], at(sources, number))
        elif text.strip():
            longer, shorter = (sources, targets) if source else (targets, sources)
            raise BadInput(
                f"{at(longer, number)}: {shorter.path} has no such line, so the pairs may be out "
                "of step; give both files the same number of lines"
            )


def _no_pair_error(documents: Sequence[Document], source: str, target: str) -> BadInput:
    problem = f"no two files are named alike but for {source} and {target}"
    for document in documents:
        path = document.path
        if missing := _replace_word(path, source, target) + _replace_word(path, target, source):
            return BadInput(
                f"{path}: {problem}, as {missing[0]} is missing; add it, or move this away"
            )
    names = listed(Path(document.path).name for document in documents)
    return BadInput(f"{documents[0].path}: {problem}; check those words against {names}")


def _suspect_files(
    by_path: Mapping[str, Document],
    unpaired: Mapping[str, Document],
    is_plain: Callable[[Document], bool],
    reading: Reading,
) -> str | None:
    """Describes the first unpaired files that seem to be parallel text all the same."""
    languages = (
        word
        for path in by_path
        for word in (*WORD.finditer(path), *WORD_WITH_REGION.finditer(path))
        if word[1] in LANGUAGES
    )
    for group in _paths_differing_in(languages, unpaired):
        english_first = sorted(group, key=lambda language: (language[:2] != "en", language))
        source, target = english_first[:2]
        return (
            f"{by_path[group[source]].path} and {by_path[group[target]].path} seem to be "
            f"translations; name the source and the target, as in --languages {source},{target}"
        )

    words = (word for path in sorted(by_path) for word in WORD.finditer(path))
    for group in _paths_differing_in((word for word in words if not is_split(word[0])), unpaired):
        files = [by_path[path] for path in group.values()]
        if not all(map(is_plain, files)):
            continue
        counts = (sum(1 for _, line in reading.lines(file) if line.strip()) for file in files)
        count = next(counts)
        if count >= MIN_LINES_TO_SUSPECT and all(other == count for other in counts):
            source, target, *_ = group
            return (
                f"{files[0].path} and {files[1].path} both have {count:,} lines. If those "
                f"correspond, name the source and the target, as in --languages {source},{target}"
            )

    for document in unpaired.values():
        if NAMED_AS_ONE_SIDE.search(document.name.name):
            return f"{document.path}: put its other half beside it, or move it away"
    return None


def _paths_differing_in(
    words: Iterable[re.Match[str]], unpaired: Collection[str]
) -> list[dict[str, str]]:
    """Groups the paths that differ only in one of these words, if any of them is unpaired.

    Each group maps the words to their paths.
    """
    groups: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for word in words:
        path = word.string
        groups[path[: word.start()], path[word.end() :]][word[0]] = path
    return [
        group
        for group in groups.values()
        if len(group) > 1 and any(path in unpaired for path in group.values())
    ]


def _replace_word(path: str, old: str, new: str) -> list[str]:
    """Lists the paths that result from replacing one occurrence of a word, the last one first."""
    matches = list(re.finditer(rf"(?<![a-z]){re.escape(lower_words(old))}(?![a-z])", path))
    new = lower_words(new)
    return [path[: match.start()] + new + path[match.end() :] for match in reversed(matches)]


def _siblings(document: Document) -> dict[str, Document]:
    path = Path(document.path)
    if not path.is_file():  # it is in an archive
        return {}
    files = (file for file in path.parent.iterdir() if file.is_file())
    return {_normalized(str(file)): file_document(file) for file in files}


def _normalized(path: str) -> str:
    """Returns a path in lower case, and without a compression suffix such as `.gz`."""
    return COMPRESSED_SUFFIX.sub("", lower_words(path))

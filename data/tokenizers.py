"""Splits a line into tokens, and joins tokens back into a line."""

import base64
import io
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import lru_cache

import regex

from rnn7.system import errors


class Tokenizer(ABC):
    name: str
    model = ""  # what it has learned, as text
    case_marks: tuple[str, ...] = ()  # tokens that only give the next one its capitals

    @abstractmethod
    def split(self, line: str) -> Sequence[str]: ...

    @abstractmethod
    def join(self, tokens: Sequence[str]) -> str: ...

    def split_lines(self, text: str) -> Sequence[str]:
        """With each line's end as a token of its own."""
        return [token for line in text.split("\n") for token in (*self.split(line), "\n")][:-1]

    def cut(self, tokens: Sequence[str], most: int) -> Sequence[str]:
        """The first `most`, and the word that a last case mark is for."""
        return tokens[: most + (len(tokens) > most and tokens[most - 1] in self.case_marks)]

    def key(self, token: str) -> str:
        """Tokens with one key are spellings of one word."""
        return token

    def stand_in(self, token: str) -> str:
        """An unknown token is read as any known one with the same stand-in."""
        return token

    def inventory(self) -> list[str]:
        """Tokens that it can yield even if the training text has none."""
        return []


class Characters(Tokenizer):
    name = "char"

    def split(self, line: str) -> Sequence[str]:
        return line

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(tokens)

    def split_lines(self, text: str) -> Sequence[str]:
        return text


class Whitespace(Tokenizer):
    name = "whitespace"

    def split(self, line: str) -> Sequence[str]:
        return line.split()

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


GLUE, SPACE = "￭", "▁"
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー▁"
LETTERS = rf"[[\p{{L}}\p{{N}}_]--[{UNSPACED}]][[\w\p{{N}}\u200c\u200d]--[{UNSPACED}]]*"
FLAG_IN_A_ROW = r"[🇦-🇿]{2}(?=[🇦-🇿])"  # `\X` would count back over all the flags before it
PIECE = regex.compile(
    rf"(?V1)(?P<word><unk>|{LETTERS}(?:(?:['’-]|(?<=\d)[.,:](?=\d)){LETTERS})*)"
    rf"|(?P<unspaced>(?=[{UNSPACED}])\X)|(?P<mark>\.{{2,}}|-{{2,}}|{FLAG_IN_A_ROW}|\X)"
)
IS_UNSPACED = regex.compile(f"[{UNSPACED}]")
SPACE_BY_UNSPACED = regex.compile(
    rf"(?=\s)(?<!\s)(?:(?<=[{UNSPACED}]\p{{M}}*)\s+|\s++(?=[{UNSPACED}]))"
)
SENTENCE_START = regex.compile(r"(?:^\W*|(?<!\.|\b\w)\. |[?!] )\K\p{Ll}(?!\w*\p{Lu})")


class Words(Tokenizer):
    """Words and marks, of any script.

    A mark carries GLUE on each side that it has no space, so joining is exact. Scripts that are
    written without spaces give a token for each character, and SPACE for a space beside one.
    """

    name = "word"

    def split(self, line: str) -> Sequence[str]:
        if not line.isascii():
            line = SPACE_BY_UNSPACED.sub(SPACE, line.replace(GLUE, "■").strip())
        return list(itertools.chain.from_iterable(map(_pieces, line.split())))

    def join(self, tokens: Sequence[str]) -> str:
        glued = (f"{GLUE}{each}{GLUE}" if IS_UNSPACED.match(each) else each for each in tokens)
        line = re.sub(f" ?{GLUE} ?", "", " ".join(glued)).replace(SPACE, " ")
        return SENTENCE_START.sub(lambda match: match[0].title(), line)

    def key(self, token: str) -> str:
        return token.lower().replace("’", "'")

    def stand_in(self, token: str) -> str:
        return token.strip(GLUE)


def _split_chunk(chunk: str) -> tuple[str, ...]:
    """The tokens of some text that has no whitespace."""
    if chunk.isascii() and chunk.isalnum():
        return (chunk,)
    found = [(match[0], match.lastgroup) for match in PIECE.finditer(chunk)]
    kinds = [None, *(kind for _, kind in found), None]
    return tuple(
        GLUE * bool(before) + text + GLUE * (after == "word") if kind == "mark" else text
        for (text, kind), before, after in zip(found, kinds, kinds[2:], strict=False)
    )


_pieces = lru_cache(maxsize=2**17)(_split_chunk)

CAPITAL, UPPER = "⇧", "⇪"
# What the tokens' own marks would be mistaken for, or `_split_chunk` cannot take.
ODD = regex.compile(rf"([\s\p{{Cc}}{GLUE}{SPACE}{CAPITAL}{UPPER}]|<(?=(?i:unk)>))")
SPELLED = re.compile(rf"{GLUE}U\+([0-9A-F]+){GLUE}")


class Cased(Tokenizer):
    """Like `Words`, but joining undoes splitting exactly, for any text.

    A word in capitals, or with a first capital, is a case mark and then the word in lower case,
    so it needs no place of its own in the vocabulary. Other spellings, such as `McCoy`, do.
    """

    name = "cased"
    case_marks = (CAPITAL, UPPER)

    def split(self, line: str) -> Sequence[str]:
        chunks = line.split(" ")
        if line.isascii() and line.isprintable() and "" not in chunks and "<" not in line:
            return list(itertools.chain.from_iterable(map(_cased, chunks)))
        tokens = list(before := _cased(chunks[0]))
        for after in map(_cased, chunks[1:]):
            if not (before and after) or _is_glued(before[-1]) or _is_glued(after[0]):
                tokens.append(SPACE)
            tokens += (before := after)
        return tokens

    def join(self, tokens: Sequence[str]) -> str:
        parts, mark, glued = [], "", True
        for token in tokens:
            if token in self.case_marks:
                mark = token
                continue
            text = chr(int(code[1], 16)) if (code := SPELLED.fullmatch(token)) else None
            parts.append("" if glued or token.startswith(GLUE) or _is_glued(token) else " ")
            parts.append(text or _in_case(token.strip(GLUE).replace(SPACE, " "), mark))
            mark, glued = "", token.endswith(GLUE) or _is_glued(token)
        return "".join(parts)

    def stand_in(self, token: str) -> str:
        return token.strip(GLUE).lower().replace("’", "'")


@lru_cache(maxsize=2**17)
def _cased(chunk: str) -> tuple[str, ...]:
    tokens: list[str] = []
    for index, part in enumerate([chunk] if chunk.isalnum() else ODD.split(chunk)):
        for token in [f"{GLUE}U+{ord(part):04X}{GLUE}"] if index % 2 else _split_chunk(part):
            lower = token.lower()
            marks = () if lower == token or not token[0].isalnum() else (CAPITAL, UPPER)
            mark = next((each for each in marks if _in_case(lower, each) == token), None)
            tokens += (mark, lower) if mark else (token,)
    return tuple(tokens)


def _in_case(word: str, mark: str) -> str:
    return word.upper() if mark == UPPER else word[:1].upper() + word[1:] if mark else word


def _is_glued(token: str) -> bool:
    """Whether it joins both its neighbours with no space, whatever they are."""
    return not token.isascii() and bool(IS_UNSPACED.match(token) or SPELLED.fullmatch(token))


class Bpe(Tokenizer):
    """Byte-pair encoding over characters, by SentencePiece."""

    name = "bpe"
    DEFAULT_SIZE, SAMPLE_LINES, LINE = 8000, 200_000, 1000

    def __init__(self, model: str) -> None:
        library = errors.extra("sentencepiece", "bpe", "--tokenizer bpe")
        self.model = model
        self._pieces = library.SentencePieceProcessor(model_proto=base64.b64decode(model))

    @classmethod
    def learn(cls, lines: Iterable[str], vocab_size: int) -> "Bpe":
        library, model = errors.extra("sentencepiece", "bpe", "--tokenizer bpe"), io.BytesIO()
        short = (line[at : at + cls.LINE] for line in lines for at in range(0, len(line), cls.LINE))
        sample = list(itertools.islice(short, cls.SAMPLE_LINES))
        if not any(map(str.strip, sample)):
            raise errors.BadInput("--tokenizer bpe: there is no text to learn from; check --data")
        size, least = vocab_size or cls.DEFAULT_SIZE, len(set(" ".join(sample)) | {" "}) + 2
        if size < least:
            raise errors.BadInput(
                f"--maxVocabSize {size}: BPE needs at least {least} for this text"
            )
        library.SentencePieceTrainer.train(
            sentence_iterator=iter(sample),
            model_writer=model,
            model_type="bpe",
            vocab_size=size - 1,  # the end of a line is ours to add
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            bos_id=-1,
            eos_id=-1,
            minloglevel=2,
        )
        return cls(base64.b64encode(model.getvalue()).decode())

    def split(self, line: str) -> Sequence[str]:
        return list(self._pieces.encode(line, out_type=str))

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(tokens).replace(SPACE, " ").removeprefix(" ")

    def inventory(self) -> list[str]:
        return list(map(self._pieces.id_to_piece, range(self._pieces.get_piece_size())))


class Neuralconvo(Tokenizer):
    """The rules of a model from Torch7: bytes (held as Latin-1), no hyphens, no tags."""

    name = "neuralconvo"
    PIECE = re.compile(r"\s+|-+|<.*?>|([A-Za-z0-9]+|\.+|.)", re.ASCII | re.DOTALL)
    UNTAGGED = re.compile(PIECE.pattern.replace("<.*?>|", ""), PIECE.flags)

    def split(self, line: str) -> Sequence[str]:
        # After the last `>` no tag can end, so no `<` there need search the rest of the line.
        head, mark, tail = line.encode().decode("latin-1").rpartition(">")
        return list(filter(None, self.PIECE.findall(head + mark) + self.UNTAGGED.findall(tail)))

    def join(self, tokens: Sequence[str]) -> str:
        line = re.sub(r" ?' ?", "'", re.sub(r" (?=[,:;.?!])", "", " ".join(tokens)))
        line = re.sub(r" (?=[\x80-\xbf])", "", line).encode("latin-1").decode(errors="replace")
        return line[:1].upper() + line[1:]

    def key(self, token: str) -> str:
        return token.lower() if token.isascii() else token


FIXED: dict[str, type[Tokenizer]] = {
    each.name: each for each in (Characters, Whitespace, Words, Cased, Neuralconvo)
}
NAMES = ("cased", "word", "char", "whitespace", "bpe")  # for a new model


def new_tokenizer(name: str, lines: Iterable[str], vocab_size: int) -> Tokenizer:
    """Only BPE reads the training `lines`."""
    return Bpe.learn(lines, vocab_size) if name == Bpe.name else FIXED[name]()


def saved_tokenizer(name: str, model: str) -> Tokenizer:
    return Bpe(model) if name == Bpe.name else FIXED[name]()

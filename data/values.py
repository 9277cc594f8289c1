"""The types of an example's input and target, besides `str` and `series.series.Series`.

A reader's text is parsed into one of these once. `str` gives that text back, for --saveData,
--score and the data's fingerprint.
"""

from typing import Self

from rnn7.data.labels import LABEL_SEPARATOR


class ParsedNumber(float):
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __str__(self) -> str:
        return self.text


class LabelSet(tuple[str, ...]):
    def __str__(self) -> str:
        return LABEL_SEPARATOR.join(self)


class Tags(tuple[str, ...]):
    def __str__(self) -> str:
        return " ".join(self)


def is_blank(value: object) -> bool:
    return isinstance(value, str) and not value.strip()

"""How a table spells its header, numbers and times, as far as the user has said."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self


@dataclass(frozen=True)
class Dialect:
    """Each field is the flag of its name. Where it is None, the readers judge by the file.

    A model saves these, so that it reads later files as it read its training data.
    """

    header_row: int | None = None  # The header's line, from 1. With 0 there is no header.
    decimal: str | None = None
    na_values: tuple[str, ...] | None = None
    date_format: str | None = None
    time_zone: str | None = None
    frequency: str | None = None
    aggregate: str | None = None
    group_column: str | None = None
    # This is no flag: it has the decimal separator of the training files, by their delimiter.
    decimals: dict[str, str] = field(default_factory=dict, hash=False)
    # These fields come from a model and not from the user, so they may not suit the file at hand.
    remembered: frozenset[str] = frozenset()

    @classmethod
    def from_header(cls, stored: dict[str, Any]) -> Self:
        dialect = cls(**stored)
        return replace(dialect, na_values=dialect.na_values and tuple(dialect.na_values))

    def to_header(self) -> dict[str, Any]:
        return self.given() | ({"decimals": self.decimals} if self.decimals else {})

    def given(self) -> dict[str, Any]:
        values = asdict(self)
        del values["remembered"], values["decimals"]
        return {name: value for name, value in values.items() if value is not None}

    def missing_numbers(self) -> list[float]:
        """Return those of --naValues that are numbers, so that `-200` also matches `-200.0`."""
        numbers = []
        for spelling in self.na_values or ():
            with suppress(ValueError):
                numbers.append(float(spelling))
        return numbers

    def over(self, defaults: Self) -> Self:
        """Return a model's `defaults`, with the fields that are given here in their place."""
        remembered = frozenset(defaults.given().keys() - self.given().keys())
        return replace(defaults, **self.given(), remembered=remembered)

"""The settings of eval.py, which flags/evaluate.py describes."""

from dataclasses import dataclass, field
from pathlib import Path

from rnn7.data.dialect import Dialect
from rnn7.data.reading import Reading


@dataclass(frozen=True)
class EvalSettings:
    """Where a decoding setting is None, the model's task supplies the default."""

    model: Path | None = None
    plugin: Path | None = None
    log_device_placement: bool = False

    # What to do.
    prompt: str | None = None
    score: Path | None = None
    test: Path | None = None
    predict: Path | None = None
    export: Path | None = None
    exports_folder: bool = False
    serve: int | None = None

    # How to read a file.
    format: str = "auto"
    encoding: str | None = None
    columns: tuple[str, ...] | None = None
    languages: tuple[str, ...] | None = None
    reply_as: str | None = None
    multi_label: bool = False
    dialect: Dialect = field(default_factory=Dialect)

    # How to decode.
    length: int | None = None
    temperature: float | None = None
    top_k: int = 0
    top_p: float = 1.0
    seed: int | None = None
    beam: int = 1
    n_best: int = 1
    length_penalty: float = 1.0
    max_repeats: int | None = None
    decoding_flags: tuple[str, ...] = ()  # These are the names of the flags that were given.

    # What to show.
    count: int | None = None
    novel: Path | None = None
    json: bool = False
    debug: bool = False
    plot: Path | None = None
    level: tuple[float, ...] | None = None
    series: tuple[str, ...] | None = None

    # How to serve.
    host: str = "127.0.0.1"
    api_key: str | None = field(default=None, repr=False)
    allow_origin: tuple[str, ...] | None = None

    def reading(self) -> Reading:
        return Reading(
            self.encoding,
            self.columns,
            format=self.format,
            languages=self.languages,
            reply_as=self.reply_as,
            multi_label=self.multi_label,
            dialect=self.dialect,
        )

"""What to do with a trained model."""

from dataclasses import dataclass, field
from pathlib import Path

from rnn7.data.reading import Reading


@dataclass(frozen=True)
class EvalSettings:
    """None stands for the default of the model's task."""

    model: Path | None = None
    plugin: Path | None = None
    prompt: str | None = None
    debug: bool = False
    score: Path | None = None
    encoding: str | None = None
    columns: tuple[str, ...] | None = None
    export: Path | None = None
    log_device_placement: bool = False

    length: int | None = None
    temperature: float | None = None
    top_k: int = 0
    top_p: float = 1.0
    seed: int | None = None
    beam: int = 1
    n_best: int = 1
    length_penalty: float = 1.0
    max_repeats: int | None = None

    format: str = "auto"
    languages: tuple[str, ...] | None = None
    reply_as: str | None = None
    test: Path | None = None
    json: bool = False
    decoding_flags: tuple[str, ...] = ()  # the names of those that were given
    count: int | None = None
    novel: Path | None = None
    serve: int | None = None
    host: str = "127.0.0.1"
    multi_label: bool = False
    predict: Path | None = None
    plot: Path | None = None
    api_key: str | None = field(default=None, repr=False)
    allow_origin: tuple[str, ...] | None = None
    exports_folder: bool = False

    def reading(self) -> Reading:
        return Reading(
            self.encoding,
            self.columns,
            format=self.format,
            languages=self.languages,
            reply_as=self.reply_as,
            multi_label=self.multi_label,
        )

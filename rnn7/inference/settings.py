"""The settings of eval.py, which flags/evaluate.py describes."""

from dataclasses import dataclass, field
from pathlib import Path

from rnn7.data.settings import ReadSettings


@dataclass(frozen=True)
class EvalSettings(ReadSettings):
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
    quantize: str | None = None
    serve: int | None = None
    stream: bool = False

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
    mistakes: Path | None = None
    level: tuple[float, ...] | None = None
    series: tuple[str, ...] | None = None

    # How to serve.
    host: str = "127.0.0.1"
    api_key: str | None = field(default=None, repr=False)
    allow_host: tuple[str, ...] | None = None
    allow_origin: tuple[str, ...] | None = None

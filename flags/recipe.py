"""The named recipes, which are the flag files in recipes/."""

import hashlib
import re
from pathlib import Path

from rnn7.data.sources import DOWNLOADS
from rnn7.flags.kinds import Given, path
from rnn7.flags.train_options import RECIPES, SCRIPT
from rnn7.system.errors import BadInput

AUTO, NO_RECIPE = "auto", "none"
TORCH7 = "torch7"  # It sets nothing, because the flags' own defaults are neuralconvo's.
MAX_CORPUS_FILE_BYTES = 2**24  # No file of a built-in corpus is larger.


def named(user_flags: Given) -> Given:
    """Returns the flags of the recipe that --recipe names.

    If the user gives other data, the flags that describe the recipe's own corpus are left out.
    """
    name = str(user_flags.get("recipe", NO_RECIPE))
    if name in (AUTO, NO_RECIPE, TORCH7):
        return {}
    if name not in RECIPES:
        names = ", ".join([AUTO, NO_RECIPE, TORCH7, *RECIPES])
        raise BadInput(f"--recipe {name}: must be one of {names}")
    flags = SCRIPT.read_file(RECIPES[name])
    if "data" not in flags or "data" not in user_flags:
        return flags
    data = Path(path(str(user_flags["data"])))
    data_files = list(data.iterdir()) if data.is_dir() else [data]
    if _is_copy_of_corpus(data, data_files, str(flags["data"])):
        return flags
    dropped = {"format", "encoding", "columns", "validFraction"}
    name_parts = {part for file in data_files for part in re.findall("[a-z]+", file.name.lower())}
    if not name_parts.issuperset(str(flags.get("languages")).split(",")):
        dropped.add("languages")
    return {name: text for name, text in flags.items() if name not in dropped}


def _is_copy_of_corpus(data: Path, data_files: list[Path], corpus: str) -> bool:
    """Recognises a built-in corpus by its name, or by the published hash of one of its files."""
    if data.name.partition(".")[0] == corpus:
        return True
    hash_by_url = DOWNLOADS[corpus]
    published_names = {url.rpartition("/")[2] for url in hash_by_url}
    return any(
        hashlib.sha256(file.read_bytes()).hexdigest() in hash_by_url.values()
        for file in data_files
        if (file == data or file.name in published_names)
        and file.is_file()
        and file.stat().st_size <= MAX_CORPUS_FILE_BYTES
    )

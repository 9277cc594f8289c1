"""The named recipes."""

import hashlib
import re
from pathlib import Path

from rnn7.data.sources import DOWNLOADS
from rnn7.flags.kinds import Given, path
from rnn7.flags.train_options import RECIPES, SCRIPT
from rnn7.system.errors import BadInput

AUTO, NO_RECIPE = "auto", "none"
OF_ITS_CORPUS = ("format", "encoding", "columns", "languages", "validFraction")
LARGEST_FILE = 2**24  # bytes, of any named corpus


def named(from_user: Given) -> Given:
    """Its flags, less those that say how to read its own corpus if the user gives other data."""
    name, files = from_user.get("recipe"), {each.stem: each for each in RECIPES.glob("*.flags")}
    if name in (None, AUTO, NO_RECIPE):
        return {}
    if name not in files:
        names = ", ".join([AUTO, NO_RECIPE, *sorted(files)])
        raise BadInput(f"--recipe {name}: must be one of {names}")
    flags = SCRIPT.read_file(files[str(name)])
    if "data" not in flags or "data" not in from_user:
        return flags
    data = Path(path(str(from_user["data"])))
    found = list(data.iterdir()) if data.is_dir() else [data]
    if _is_copy(data, found, str(flags["data"])):
        return flags
    words = {word for each in found for word in re.findall("[a-z]+", each.name.lower())}
    fitting = ["languages"] if words >= set(str(flags.get("languages")).split(",")) else []
    return {name: it for name, it in flags.items() if name not in OF_ITS_CORPUS or name in fitting}


def _is_copy(data: Path, files: list[Path], corpus: str) -> bool:
    """By its name, or by the published hash of one of its files."""
    published = DOWNLOADS[corpus]
    names = {address.rpartition("/")[2] for address in published}
    return data.name.partition(".")[0] == corpus or any(
        hashlib.sha256(each.read_bytes()).hexdigest() in published.values()
        for each in files
        if (each == data or each.name in names)
        and each.is_file()
        and each.stat().st_size <= LARGEST_FILE
    )

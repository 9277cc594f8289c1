"""Puts the files of `rnn7/` at the top of the wheel's package, beside the scripts."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PackageFiles(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":  # which uses the checkout as it is
            files = (each for each in Path(self.root, "rnn7").iterdir() if each.is_file())
            build_data["force_include"] |= {str(file): file.name for file in files}

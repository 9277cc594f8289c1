"""Puts the packages and the files of `rnn7/` into the wheel, beside the scripts."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PackageFiles(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # which uses the checkout as it is
            return
        root = Path(self.root)
        files = {each: each.name for each in (root / "rnn7").iterdir()}
        for package in runpy.run_path(str(root / "rnn7" / "namespace.py"))["PACKAGES"]:
            files |= {each: str(each.relative_to(root)) for each in (root / package).rglob("*")}
        build_data["force_include"] |= {
            str(file): name
            for file, name in files.items()
            if file.is_file() and file.suffix != ".pyc"
        }

"""Keeps earlier releases' names and runs working, apart from the living code."""

import sys

from released.finder import AliasFinder

sys.meta_path.insert(0, AliasFinder(__name__.removesuffix("released")))

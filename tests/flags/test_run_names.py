from pathlib import Path

import pytest

from rnn7.sweeps import table as comparison_table
from rnn7.sweeps.plot import plot
from rnn7.sweeps.runs import Run


@pytest.mark.filterwarnings("error:Glyph")
def test_runs_of_any_name_are_plotted_and_listed(capsys):
    pytest.importorskip("matplotlib")
    # Of Matplotlib's own fonts, only STIX has the hiragana; U+0378 is no character.
    names = ["の", "実験\u0378", "caf\udce9"]
    runs = [Run(name, "finished", {}, [], {}) for name in names]
    plot(runs, Path("a.svg"))
    drawn = Path("a.svg").read_text(encoding="utf-8")
    assert all(f"<!-- {label} -->" in drawn for label in ("の", "run 2", r"caf\xe9"))
    assert "実験\u0378 'run 2'" in capsys.readouterr().err
    for render in (comparison_table.as_text, comparison_table.as_csv):
        assert r"caf\xe9" in render(comparison_table.rows(runs))

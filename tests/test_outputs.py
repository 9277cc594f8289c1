"""An output never replaces a user's file, and a spreadsheet runs none of a CSV's text."""

import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnn7.commands import eval as eval_script
from rnn7.system import figures, outputs
from rnn7.system.errors import BadInput
from rnn7.system.spreadsheets import csv_text
from tests.running import FIXTURES

LABELS = str(FIXTURES / "format2" / "classify")


@pytest.mark.parametrize("ending", figures.FORMATS)
def test_a_plot_replaces_our_own_but_not_one_that_the_user_drew_with_matplotlib(ending):
    figure, ours, theirs = figures.new(0.1, 0.1), Path(f"a{ending}"), Path(f"b{ending.upper()}")
    figures.save(figure, ours)
    figures.save(figure, ours)
    figure.savefig(theirs)
    before = theirs.read_bytes()
    with pytest.raises(BadInput, match="rnn7 did not write it"):
        figures.save(figure, theirs)
    assert theirs.read_bytes() == before


def test_a_document_that_embeds_our_plot_is_the_users():
    figures.save(figures.new(0.1, 0.1), Path("a.pdf"))
    Path("paper.pdf").write_bytes(b"%PDF-1.5\n" + Path("a.pdf").read_bytes())
    with pytest.raises(BadInput, match="rnn7 did not write it"):
        figures.check(Path("paper.pdf"))


def test_an_empty_file_is_replaced_and_a_link_is_followed():
    Path("empty.x").touch()
    Path("link.x").symlink_to("empty.x")
    outputs.write("--out", Path("link.x"), {".x": b"ours"}, b"ours")
    assert Path("link.x").is_symlink() and Path("empty.x").read_bytes() == b"ours"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--export model.tflite", "end the name in .onnx or .h$"),
        ("--test a.csv --plot a.docx", "end the name in .png"),
        ("--test a.csv --mistakes a.json", "end the name in .csv"),
        ("--test a.csv --mistakes a.csv", "rnn7 did not write it"),
        ("--predict a.csv --mistakes b.csv", "only with --test"),
    ],
)
def test_a_name_that_promises_another_format_or_is_the_users_is_refused(flags, message):
    Path("a.csv").write_text("text,label,predicted,probability\nHi,a,b,1\n")
    with pytest.raises(BadInput, match=message):
        eval_script.main(["--model", LABELS, *flags.split()])
    assert [path.name for path in Path().iterdir()] == ["a.csv"]


def rows_of(text, delimiter):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))


@given(st.lists(st.lists(st.text('a=+-@;," \t\r\n', max_size=6), min_size=1, max_size=3)))
def test_no_cell_is_a_formula_whichever_delimiter_a_spreadsheet_splits_at(rows):
    text = csv_text(rows)
    for delimiter in ",;\t":
        for row in rows_of(text, delimiter):
            for cell in row:
                has_a_letter = "a" in cell  # Without one, it may be a number such as `-,`.
                assert not (has_a_letter and cell.lstrip().startswith(tuple("=+-@")))
    assert [[cell.replace("'", "") for cell in row] for row in rows_of(text, ",")] == rows


@pytest.mark.parametrize(
    ("row", "line"),
    [
        (["a", -1.5, "-1.5", "+2e-3", "-1,5", None], 'a,-1.5,-1.5,+2e-3,"-1,5",'),
        (["=1", " @a", "-1+1", "a-b", "\t1"], "'=1,' @a,'-1+1,a-b,\"'\t1\""),
        (["a\r=1", "a;=1", 'a;"=1'], '"a\r\'=1","a;\'=1","a;\'""=1"'),
        ([-1, "5+A1"], '-1,"5+A1"'),
    ],
)
def test_numbers_stay_numbers_and_formulas_get_an_apostrophe(row, line):
    assert csv_text([row]) == line + "\n"

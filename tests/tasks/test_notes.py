"""What any model makes of an input: a note on it, and its embedding."""

import numpy as np
import pytest

from tests.running import FIXTURES
from tests.tasks.loading import load

CHAT, STORY = FIXTURES / "format1" / "dialog", FIXTURES / "format1" / "lm"
LINES, LABELS = FIXTURES / "format2" / "lines", FIXTURES / "format2" / "classify"


@pytest.mark.parametrize("path", [CHAT, STORY, LINES, LABELS])
def test_input_that_is_unknown_or_cut_gets_a_note(path):
    model = load(path)
    known = next(token for token in model.config.to_header()["tokens"] if token.isalpha())
    plain, blank, foreign, long = map(model.note, [known, "", "где кот ?", f"{known} " * 2000])
    assert (plain, blank) == ("", "") and "does not know" in foreign
    assert ("cut from 2,000" in long) == (path in (CHAT, LABELS))


def test_a_language_models_embedding_is_what_predicts_the_next_token():
    model = load(STORY)
    layer, (state,) = model.params["output"], model.embed(["The"])
    logits = np.float64(state @ layer["weight"] + layer["bias"])
    ids, grid = model.preprocessor.vocabulary.encode("The"), model.task.prompt_grid
    before, last = model.task.start(model.network, model.params, grid(model.preprocessor, "The"))
    assert last == ids[-1:]
    expected = model.network.step(model.params, before, last)[1][0]
    np.testing.assert_allclose(logits - np.log(np.exp(logits).sum()), expected, atol=1e-4)


def test_a_lines_beginning_gets_a_note_for_one_unknown_letter():
    model = load(LINES)
    assert list(map(model.note, ["Ωa", "a", ""])) == ['the model does not know "Ω"', "", ""]

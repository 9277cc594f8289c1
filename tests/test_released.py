"""Programs written against a release. `released_names.txt` lists its public names, each with
its parameters, as `module:Name[.attribute] parameter...`.
"""

import dataclasses
import importlib
import inspect
import json
import subprocess
import sys
from unittest import mock

import jax
import numpy as np
import pytest

from released.aliases import KEYWORDS
from tests.running import FIXTURES, ROOT

RELEASED = [line.split() for line in (FIXTURES / "released_names.txt").read_text().splitlines()]
CHAT = FIXTURES / "format1" / "dialog"
LABELS = FIXTURES / "format2" / "classify"


def today(name):
    module, _, path = name.partition(":")
    found = importlib.import_module(module)
    for attribute in path.split("."):
        fields = getattr(found, "__dataclass_fields__", {})
        found = fields[attribute] if attribute in fields else getattr(found, attribute)
    return found


def test_every_released_name_imports_and_takes_its_parameters_in_place_and_by_name():
    renamed = {key.split(".__")[0]: value for key, value in KEYWORDS.items()}
    assert len(RELEASED) > 1500
    wrong = []
    for name, *parameters in RELEASED:
        found = today(name)
        if not parameters or isinstance(found, property):
            continue
        living = f"{found.__module__}:{found.__qualname__}"
        now = [it for it in inspect.signature(found).parameters if it != "self"]
        if now[: len(parameters)] != [renamed.get(living, {}).get(it, it) for it in parameters]:
            wrong.append(name)
    assert not wrong


def test_renamed_fields_keywords_and_methods_still_work():
    from models.network import Memory

    from models.noise import Noise
    from models.settings import NoiseLevels
    from training.progress import Progress

    progress = Progress(wild_steps=2)
    progress.wild_steps += 1
    assert dataclasses.asdict(progress)["diverged_steps"] == 3
    assert Memory(outputs=1, real=2).real == 2
    assert Noise(NoiseLevels(0, 3), jax.random.key(0)).rivals(10)[1].sum() == 10
    with pytest.raises(ImportError):
        from training.team import nothing  # noqa: F401


def test_a_program_that_chats_and_scores_through_the_released_functions(capsys):
    from models.network import Network
    from tasks.generation import Generator, decoding_for, prompt_ids
    from tasks.model import load_params
    from tasks.scoring import score
    from tasks.talk import talk

    from data.pairs import Turns, reply_grids, source_grid
    from tasks import model_file
    from tasks.settings import Use

    file, use = model_file.read(CHAT), Use(prompt="Where is the cat?")
    model, params = file.description, load_params(file)
    network = Network(model.architecture)
    generator = Generator(model=model, network=network, settings=decoding_for(model, use=use))
    talk(generator, params, use)
    assert model.is_dialog and capsys.readouterr().out == "On the roof.\n"
    tokens = generator.draw(params, generator.begin(params, generator.context(use.prompt)), 0, 0)[1]
    assert generator.model.vocabulary.decode(tokens[:4].tolist()) == "On the roof."

    score(model, network, params, FIXTURES / "pairs.tsv", Use())
    row = json.loads(capsys.readouterr().out.splitlines()[0])
    batch = reply_grids(Turns.of([model.vocabulary.encode(row["reply"])]), 16, 1)
    batch["source"] = source_grid(Turns.of([prompt_ids(model, row["prompt"])]), 16, 1)
    nats = np.sum(jax.jit(network.token_nats)(params, (), batch)[0])
    assert -nats == pytest.approx(row["logprob"], abs=1e-5)


def test_what_is_set_on_a_moved_module_reaches_the_living_one_and_can_be_undone():
    from inference import scoring

    before = scoring.BATCH_TOKENS
    with mock.patch("tasks.scoring.BATCH_TOKENS", 8):
        assert scoring.BATCH_TOKENS == 8
    assert before == scoring.BATCH_TOKENS


def test_a_config_and_a_reading_take_their_released_fields():
    from data.readers.reading import Reading

    from tasks import model_file
    from tasks.config import ModelConfig

    config = model_file.read(CHAT).config
    built = ModelConfig("dialog", config.architecture, config.vocabulary, 7, True, never_empty=True)
    changed = dataclasses.replace(config, max_length=7, first_sentence=True, never_empty=True)
    assert built == changed and ModelConfig.from_header(built.to_header()).max_length == 7
    reading = Reading("latin-1", ("q", "a"), True, reply_as="Ann")
    reading.skip("blank", "a.txt", "")
    assert reading.columns_used and reading.skipped == {"blank": 1} and len(reading.notes()) == 1


def test_a_classifier_still_answers_as_a_decoder():
    from tasks.model import Model

    import rnn7
    from tasks import model_file
    from tasks.settings import EvalSettings

    model, text = Model.load(model_file.read(LABELS)), "Where is the cat?"
    (label,) = rnn7.load(LABELS).predict([text])
    expected = rnn7.load(LABELS).score([(text, label)])[0].logprob
    decoding = model.decoding(EvalSettings(n_best=2))
    first, _ = model.generate_all([text], decoding)[0]
    assert first == (label, pytest.approx(expected, abs=1e-5))
    assert Model(model.config, model.params).generate(text, decoding)[0] == label
    assert model.task.scores(model, [(text, label)]) == [(pytest.approx(expected), 1)]
    tested = model.test(
        FIXTURES / "labelled.csv", EvalSettings().reading(), model.decoding(EvalSettings())
    )
    assert tested == rnn7.load(LABELS).test(FIXTURES / "labelled.csv")


def test_the_released_hooks_of_a_tasks_subclass_are_heeded(monkeypatch, capsys):
    import eval as eval_script
    from tasks.dialog import Dialog
    from tasks.registry import TASKS

    class Custom(Dialog):
        def context(self, config, prompt):
            return super().context(config, "Where is the cat?")

        def interact(self, model, decoding, settings):
            print("mine:", end=" ")
            super().interact(model, decoding, settings)

        def outputs(self, generator, params, prompts, turns):
            found = super().outputs(generator, params, prompts, turns)
            return [[it._replace(ids=it.ids[:-1]) for it in each] for each in found]

        def scores(self, model, examples):
            return [(-2.0, 1) for _ in super().scores(model, examples[:1])]

        def measure(self, model, examples, decoding):
            return {"beam": decoding.beam}

    monkeypatch.setitem(TASKS, "dialog", Custom())
    eval_script.main(["--model", str(CHAT), "--prompt", "Good night."])
    assert capsys.readouterr().out == "mine: On the roof\n"
    eval_script.main(["--model", str(CHAT), "--test", str(FIXTURES / "pairs.tsv"), "--beam", "3"])
    tested = json.loads(capsys.readouterr().out)
    assert (tested["loss"], tested["beam"]) == (2, 3)


@pytest.mark.parametrize("prefix", ["", "rnn7."])
@pytest.mark.parametrize(
    ("old", "living"),
    [
        ("tasks.description import Description", "tasks.config"),
        ("errors import BadInput", "system.errors"),
    ],
)
def test_an_old_name_can_be_a_programs_first_import(prefix, old, living):
    program = f"from {prefix}{old} as found; print(found.__module__)"
    result = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True)
    assert result.stdout.decode() == f"{prefix}{living}\n", result.stderr


def test_using_a_model_loads_neither_training_nor_released_code():
    program = f"import rnn7, sys; rnn7.load({str(CHAT)!r}).generate('Hi'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    ours = {each.removeprefix("rnn7.") for each in loaded if each.startswith("rnn7.")}
    assert "inference.model" in ours and not ours & {
        "training",
        "released.text",
        "released.adapters",
    }

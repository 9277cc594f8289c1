"""Programs written against a release. `released_names.txt` lists its public names, each with
its parameters, as `module:Name[.attribute] parameter...`.
"""

import dataclasses
import importlib
import inspect
import json
import subprocess
import sys

import jax
import numpy as np
import pytest

from released.aliases import KEYWORDS
from tests.running import FIXTURES, ROOT

RELEASED = [line.split() for line in (FIXTURES / "released_names.txt").read_text().splitlines()]
CHAT = FIXTURES / "format1" / "dialog"


def today(name):
    module, _, path = name.partition(":")
    found = importlib.import_module(module)
    for attribute in path.split("."):
        fields = getattr(found, "__dataclass_fields__", {})
        found = fields[attribute] if attribute in fields else getattr(found, attribute)
    return found


def test_every_released_name_imports_and_takes_its_parameters_in_place_and_by_name():
    renamed = {key.split(".__")[0]: value for key, value in KEYWORDS.items()}
    assert len(RELEASED) > 500
    for name, *parameters in RELEASED:
        found = today(name)
        if parameters and not isinstance(found, property):
            now = [each for each in inspect.signature(found).parameters if each != "self"]
            keywords = renamed.get(f"{found.__module__}:{found.__qualname__}", {})
            assert now[: len(parameters)] == [keywords.get(each, each) for each in parameters], name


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
    from tasks.talk import talk

    from data.pairs import Turns, reply_grids, source_grid
    from models.network import Network
    from tasks import model_file
    from tasks.generation import Generator, decoding_for, prompt_ids
    from tasks.model import load_params
    from tasks.scoring import score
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


@pytest.mark.parametrize("prefix", ["", "rnn7."])
def test_an_old_name_can_be_a_programs_first_import(prefix):
    program = f"from {prefix}tasks.description import Description as D; print(D.__module__)"
    result = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True)
    assert result.stdout.decode() == f"{prefix}tasks.config\n", result.stderr

"""`import rnn7`, in this process and as it is installed."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import onnxruntime
import pytest

import rnn7
from rnn7.commands import eval as eval_script
from rnn7.inference import model_file
from rnn7.system import errors
from tests.running import DIALOG, FIXTURES, ROOT, assert_same_run, build, run, summary, train

CHAT, STORY = FIXTURES / "format1" / "dialog", FIXTURES / "format1" / "lm"
SMALL = {"data": FIXTURES / "pairs.tsv", "validFraction": 0.2, "hiddenSize": 8, "batchSize": 5}


def test_training_in_a_thread_and_again_gives_the_scripts_run_and_leaves_the_process_alone():
    def process():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return dict(os.environ), handlers, dict(jax.config.values), os.sched_getaffinity(0)

    before = process()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(rnn7.train, **SMALL, dropout=0.2, gpu=-1, maxEpoch=1).result()
    again = rnn7.train(runDir=first.path, resume=True, maxEpoch=2, seed=None)
    assert process() == before
    train(f"{DIALOG} --maxEpoch 2 --runDir script")
    assert_same_run(again.path, "script")
    assert again.summary == summary(first.path)
    assert [record["epoch"] for record in again.metrics] == [1, 2]


def test_a_model_answers_scores_and_exports_as_eval_does(capsys):
    chat, story = rnn7.load(CHAT), rnn7.load(str(STORY), gpu=-1)
    assert chat.generate("Where is the cat?", beam=5) == "On the roof."
    assert chat.generate(["Good night.", " ", "Where is the cat?"]) == [
        "Sleep well.",
        "",
        "On the roof.",
    ]
    eval_script.main(["--model", str(STORY), "--prompt=-The", "--length", "70", "--seed", "3"])
    assert capsys.readouterr().out.rstrip() == story.generate("-The", length=70, seed=3).rstrip()

    for model, folder, file in ((chat, CHAT, "pairs.tsv"), (story, STORY, "story.txt")):
        eval_script.main(["--model", str(folder), "--score", str(FIXTURES / file)])
        rows = list(map(json.loads, capsys.readouterr().out.splitlines()))
        scores = model.score(
            [row.get("text", (row.get("prompt"), row.get("reply"))) for row in rows]
        )
        assert [(round(score.logprob, 6), score.tokens) for score in scores] == [
            (row["logprob"], row["tokens"]) for row in rows
        ]
    chat.export("bot.onnx")
    assert onnxruntime.InferenceSession("bot.onnx").get_inputs()[1].name == "prompt"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rnn7.train(batchSize=0), "--batchSize 0: must be at least 1"),
        (lambda: rnn7.train(batch_size=3), "use --batchSize"),
        (lambda: rnn7.train(help=True), "no such flag"),
        (lambda: rnn7.train(attention="yes!"), "a boolean flag takes no value"),
        (lambda: rnn7.train(data="", gpu=-1), "--data: needs a value"),
        (lambda: rnn7.train(data="absent.csv"), "absent.csv: no such file"),
        (lambda: rnn7.train(**SMALL, runDir=FIXTURES / "pairs.tsv" / "a"), "Not a directory"),
        (lambda: rnn7.train(threads=1), "use them with the scripts"),
        (lambda: rnn7.train(cpuDevices=3), "JAX_NUM_CPU_DEVICES=3"),
        (lambda: rnn7.load("absent"), "absent: no such file"),
        (lambda: rnn7.load(CHAT, beam=2), "beam: is not a keyword here"),
        (lambda: rnn7.load(CHAT).generate("a", nBest=2), "needs a --beam"),
        (lambda: rnn7.load(CHAT).generate([("a", "b")]), "give a str"),
        (lambda: rnn7.load(CHAT).score(("Hello", "Hi")), r"list of \(prompt, reply\)"),
        (lambda: rnn7.load(STORY).score("the fox"), "give a list"),
    ],
)
def test_bad_input_raises_the_scripts_message(call, message):
    with pytest.raises(rnn7.BadInput, match=message):
        call()


def test_the_public_error_is_the_class_that_the_internals_raise():
    with pytest.raises(rnn7.BadInput) as raised:
        model_file.read(Path())
    assert raised.type is rnn7.BadInput is errors.BadInput


def test_an_absent_gpu_is_refused_and_a_dry_run_writes_nothing():
    with pytest.raises(rnn7.Unavailable, match="--gpu 63"):
        rnn7.train(gpu=63)
    assert rnn7.train(**SMALL, dryRun=True).summary["train_examples"] == 18 and not os.listdir()


def test_every_script_gives_its_version():
    for script in ("train", "eval", "compare", "device_query"):
        assert run(f"{script}.py --version").stdout == f"rnn7 {rnn7.__version__}\n"


def python(site, *arguments):
    """Runs Python beside a user's own modules that have the names of ours."""
    for name in ("data", "models", "flags", "errors", "version"):
        Path(f"{name}.py").write_text("OWNER = 'user'")
    result = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_wheel_adds_one_name_and_serves_the_command_and_the_example_in_the_docs():
    names = build("wheel")
    assert {name.split("/")[0] for name in names} == {"rnn7"} and "rnn7/py.typed" in names
    lines = {
        f"train --recipe translate --data {FIXTURES}/pairs.tsv --dryRun": "Pairs: 22 train",
        f"eval --model {FIXTURES}/torch7 --prompt Hello?": "Hi.",
        f"compare {FIXTURES}/format1": "finished",
        "device_query": "cpu:0",
        "--version": rnn7.__version__,
    }
    for line, expected in lines.items():
        assert expected in python(
            "site", "-c", "from rnn7.commands.launcher import main; main()", *line.split()
        )

    shutil.copy(FIXTURES / "pairs.tsv", "chats.tsv")
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.S)[1]
    checks = "import models; print(data.OWNER, models.OWNER, rnn7.__file__)"
    *_, reply, score, owners = python("site", "-c", f"import data\n{example}{checks}").splitlines()
    assert reply == "On the roof." and -2 < float(score.split()[0]) < 0
    assert owners == f"user user {Path('site/rnn7/__init__.py').absolute()}"
    assert Path("bot/codec.json").exists()


def copy_of_checkout():
    """Copies the tracked files but for the tests, and keeps the symbolic links."""
    tracked = subprocess.check_output(["git", "ls-files", ":!tests"], cwd=ROOT, text=True)
    for name in tracked.splitlines():
        Path("checkout", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, Path("checkout", name), follow_symlinks=False)
    return Path("checkout")


@pytest.mark.parametrize("from_sdist", [False, True])
def test_the_wheel_holds_the_tracked_package_and_none_of_a_users_files(from_sdist):
    source = copy_of_checkout()
    expected = {
        Path(folder, name).relative_to(source).as_posix(): Path(folder, name).read_bytes()
        for folder, _, names in os.walk(source / "rnn7", followlinks=True)
        for name in names
    }
    assert {"rnn7/models/native/kernels.cc", "rnn7/commands/train.py"} < expected.keys()
    for name in (
        "data/cornell_movie_dialogs/movie_lines.txt",
        "data/chats.tsv",
        "data/my_corpus/download.py",
        "data/series/sales.csv",
        "models/bot.safetensors",
        "models/native/kernels.so",
        "flags/mine.flags",
    ):
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_text("mine")

    def built(kind):
        program = f"import hatchling.build as hatch; print(hatch.build_{kind}({os.getcwd()!r}))"
        return subprocess.check_output(
            [sys.executable, "-c", program], cwd=source, text=True
        ).strip()

    if from_sdist:
        shutil.unpack_archive(built("sdist"), "sdist", filter="data")
        (source,) = Path("sdist").iterdir()
    with zipfile.ZipFile(built("wheel")) as wheel:
        packed = {name: wheel.read(name) for name in wheel.namelist() if "dist-info" not in name}
    assert packed.keys() == expected.keys() and packed == expected


def test_a_checkout_that_has_lost_its_links_says_so():
    checkout = copy_of_checkout()
    for link in [path for path in checkout.rglob("*") if path.is_symlink()]:
        target = os.readlink(link)
        link.unlink()
        link.write_text(target)
    result = subprocess.run(
        [sys.executable, "train.py"], cwd=checkout, capture_output=True, text=True
    )
    assert result.returncode != 0 and "Traceback" not in result.stderr
    assert result.stderr.startswith("rnn7: this copy has lost its symbolic links")


def test_an_editable_install_is_the_checkout_which_serves_as_it_is():
    (name,) = build("editable")
    assert Path("site", name).read_text() == str(ROOT)
    program = (
        f"import data, rnn7; print(rnn7.load({str(CHAT)!r}).generate('Good night.'), data.OWNER)"
    )
    assert python(ROOT, "-c", program) == "Sleep well. user\n"


def test_a_program_gets_its_steps_from_a_cache_and_jaxs_own_stays_off():
    program = f"""
import jax, rnn7
compiled, compile = [], jax.stages.Lowered.compile
jax.stages.Lowered.compile = lambda step: compiled.append(1) or compile(step)
flags = dict(data="{SMALL["data"]}", hiddenSize=6, dropout=0.1, maxEpoch=1)
for name, seed in (("first", 1), ("again", 1), ("other", 2)):
    rnn7.train(**flags, seed=seed, runDir=name)
    print("Compiled", len(compiled), jax.config.values["jax_compilation_cache_dir"])
"""
    assert re.findall("Compiled (.*)", python(ROOT, "-c", program)) == [
        "1 None",
        "1 None",
        "2 None",
    ]
    assert_same_run("first", "again")

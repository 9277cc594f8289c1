"""The cache of the native kernels' builds, with a mock compiler."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from rnn7.devices import host, kernels
from rnn7.system.errors import Unavailable
from tests.running import DIALOG, finish, start, wait_for


class AlwaysMisses:
    def __contains__(self, key):
        return False


class ForgetfulSet(AlwaysMisses, set):
    pass


class ForgetfulDict(AlwaysMisses, dict):
    pass


@pytest.fixture
def loaded_builds(monkeypatch):
    """Empties the cache, makes path choice act as in a new process, and lists what is loaded."""
    loaded = []
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    monkeypatch.setenv("CXX", "true")
    monkeypatch.setattr(kernels, "_loaded", ForgetfulSet())
    monkeypatch.setattr(kernels, "_load_errors", ForgetfulDict())
    monkeypatch.setattr(kernels, "register", lambda library: loaded.append(library.read_text()))
    kernels._note_once.cache_clear()
    return loaded


@pytest.fixture
def builds(monkeypatch):
    """Mocks the compiler. Each library is a text file with its number and its last option."""
    made = []

    def compile_to(library, options):
        made.append(library)
        library.write_text(f"{len(made)} {options[-1]}".removesuffix(f" {kernels.THIS_CPU}"))

    monkeypatch.setattr(kernels, "compile_to", compile_to)
    monkeypatch.setattr(kernels, "check", lambda library: None)
    return made


def choose(wanted="auto"):
    return kernels.choose(wanted, "float32")


def compiler(body):
    Path("cxx").write_text(f'#!/bin/sh\n[ "$1" = --version ] && exit\n{body}\n')
    Path("cxx").chmod(0o755)
    return os.path.abspath("cxx")


@pytest.mark.parametrize(
    ("command", "reason"), [("absent", "need a C.. compiler"), ("true", "failed their check")]
)
def test_with_no_working_build_auto_says_so_once_and_native_fails(
    loaded_builds, monkeypatch, capsys, command, reason
):
    monkeypatch.setenv("CXX", command)
    monkeypatch.setattr(kernels, "_load_errors", {})
    monkeypatch.setattr(kernels, "CHECK_PROGRAM", "sys.exit('wrong')")
    assert choose() == choose() == "jax"
    assert capsys.readouterr().err.count("Using --kernel jax") == 1
    with pytest.raises(Unavailable, match=reason):
        choose("native")
    assert not loaded_builds and not list(Path("cache").rglob("*.so"))


def test_the_cache_builds_once_for_each_cpu_and_survives_damage_and_being_read_only(
    loaded_builds, builds, monkeypatch
):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(choose, ["auto"] * 4)) == {"native"}
    next(Path("cache").rglob("*.so")).write_text("damaged")
    choose()
    monkeypatch.setattr(host, "instruction_sets", lambda: {"another"})
    choose()
    Path("read_only").touch()  # A file blocks the folder, even for root.
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("read_only"))
    choose()
    assert loaded_builds == list("1111234")


def test_a_cached_build_is_used_where_there_is_no_compiler(loaded_builds, builds, monkeypatch):
    choose()
    monkeypatch.setenv("CXX", "absent")
    assert choose() == "native" and loaded_builds == ["1", "1"]


@pytest.mark.parametrize(
    ("error", "is_remembered"), [("error: no such type", True), ("No space left on device", False)]
)
def test_a_permanent_failure_is_remembered_until_native_is_required(
    loaded_builds, monkeypatch, capsys, error, is_remembered
):
    monkeypatch.setenv("CXX", compiler(f"echo '{error}' >&2; exit 1"))
    assert choose() == choose() == "jax"
    notes = capsys.readouterr().err
    assert notes.count("Compiling") == (1 if is_remembered else 2) and error in notes
    with pytest.raises(Unavailable, match=error):
        choose("native")
    assert "Compiling" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("granted", "compiles", "expected", "note"),
    [
        (True, True, "-DRNN7_AMX", ""),
        (False, True, "-DRNN7_BFLOAT16", "refused this process"),
        (True, False, "-DRNN7_BFLOAT16", "did not compile"),
    ],
)
def test_without_amx_a_run_takes_the_next_best_build_and_says_so(
    loaded_builds, builds, monkeypatch, capsys, granted, compiles, expected, note
):
    def compile_to(library, options, working=kernels.compile_to):
        if "-DRNN7_AMX" in options and not compiles:
            raise kernels.BuildError("did not compile (no such instruction)")
        working(library, options)

    monkeypatch.setattr(kernels, "compile_to", compile_to)
    monkeypatch.setattr(host, "instruction_sets", lambda: {"amx_bf16"})
    monkeypatch.setattr(host, "request_amx", lambda: granted)
    assert kernels.choose("auto", "bfloat16") == "native" and loaded_builds[-1].endswith(expected)
    notes = capsys.readouterr().err
    assert note in notes and ("Not using this CPU's AMX" in notes) == bool(note)


def test_sigterm_ends_the_compilers_children_and_leaves_no_folder():
    slow = compiler('sleep 100 & echo $! > "$TMPDIR/id"; mv "$TMPDIR/id" child; wait')
    env = {"CXX": slow, "XDG_CACHE_HOME": os.path.abspath("cache")}
    process = start(f"train.py {DIALOG}", env=env)
    wait_for("child", process)
    time.sleep(0.2)
    process.terminate()
    assert finish(process).returncode == -signal.SIGTERM
    with suppress(psutil.NoSuchProcess):
        assert psutil.Process(int(Path("child").read_text())).status() == psutil.STATUS_ZOMBIE
    assert not [path for path in Path("cache/rnn7/kernels").iterdir() if path.is_dir()]

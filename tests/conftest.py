import gc
import os
import shutil
import tempfile
from importlib import metadata

import pytest
from hypothesis import settings

from rnn7.data.sources import DOWNLOADS
from rnn7.tasks.generating import GeneratingTask

OWNS_CACHE = "PYTEST_XDIST_WORKER" not in os.environ
if OWNS_CACHE and "CUDA_VISIBLE_DEVICES" in os.environ:  # for the tests that need a GPU
    os.environ["RNN7_TEST_GPUS"] = os.environ["CUDA_VISIBLE_DEVICES"]

# Two devices for the tests that run in this process; quick compiles; a cache of their own,
# which the workers of one session share.
os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2", "ORT_DISABLE_TELEMETRY": "1"}
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # so that a machine with a card is like one without
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
)
if metadata.version("jaxlib").startswith("0.10."):  # a flag that XLA does not know is fatal
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
if OWNS_CACHE:
    os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp()
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each script would be compiled again
gc.set_threshold(200_000)

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.register_profile("fuzz", max_examples=5000, deadline=None, database=None)
settings.load_profile("quick")


def pytest_make_parametrize_id(val, argname):
    """Packed bytes hold the time, and every worker must collect the same names."""
    return argname if isinstance(val, bytes) else None


def pytest_unconfigure():
    if OWNS_CACHE:
        shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)


@pytest.fixture(autouse=True, scope="session")
def real_default_recipe():
    """Gives dialog, lm and lines fixed defaults, so that tuning their rules changes few tests."""
    real = GeneratingTask.default_recipe
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GeneratingTask, "default_recipe", "torch7")
        yield real


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def with_no_address_to_download_from(monkeypatch):
    for name in DOWNLOADS:
        monkeypatch.setitem(DOWNLOADS, name, {})

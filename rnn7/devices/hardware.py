"""Starts JAX on the chosen devices, and decides the precision and the kernel to use on them."""

import logging
import platform
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

import jax
import jax.extend
import numpy as np
from jax.experimental import multihost_utils

from rnn7.devices import cache, choice, cluster, host, inventory, kernels, placement, plugin, tuning
from rnn7.devices.inventory import Properties
from rnn7.devices.settings import LayerShape, Request
from rnn7.system import errors
from rnn7.system.errors import BadInput, Unavailable
from rnn7.system.version import VERSION

AMPERE_CAPABILITY = 8

# Given the number of devices and the precision, this returns the shape of the run's recurrent
# layer, or None if the layer is the user's own, which has no GPU kernels.
LayerCallback = Callable[[int, str], LayerShape | None]


@dataclass(frozen=True)
class Hardware:
    """The open devices of a run or a model, with the precision and kernel to use on them."""

    names: dict[jax.Device, str]  # such as "gpu:1", with the number that `--gpu` takes
    request: Request
    precision: str
    training_kernel: str | None = None  # set by `for_training`
    trial_results: tuning.TrialResults | None = None  # from before this process opened the GPU
    owns_process: bool = False  # true in a script, and false where rnn7 is used as a library

    @property
    def devices(self) -> list[jax.Device]:
        return list(self.names)

    @property
    def on_gpu(self) -> bool:
        return self.devices[0].platform != "cpu"

    @property
    def kernel(self) -> str:
        """The kernel that `for_training` chose, or else the kernel for inference."""
        if self.training_kernel:
            return self.training_kernel
        if not self.on_gpu:
            return kernels.choose(self.request.kernel, self.precision)
        if self.request.kernel == "native":
            raise Unavailable(
                "--kernel native: on a GPU it is only for training on NVIDIA's GPUs, with neither "
                "--deterministic nor --coordinator; use --kernel auto"
            )
        return "jax"

    def for_training(self, layer: LayerShape | None, resumed: Mapping[str, Any]) -> "Hardware":
        """Chooses the kernel for training. `layer` is None if the layer is the user's own.

        `resumed` is the summary of the run so far. A resumed run keeps its kernel if it can.
        """
        previous = self._previous_setting(resumed, "kernel")
        return replace(self, training_kernel=self._choose_training_kernel(layer, previous))

    def _choose_training_kernel(self, layer: LayerShape | None, previous: str | None) -> str:
        requested = self.request.kernel
        if requested == "jax" or (requested == "auto" and previous == "jax"):
            return "jax"
        if layer is None:
            if self.on_gpu and requested == "native":
                raise Unavailable(
                    "--kernel native: the GPU kernels are only for the built-in cells, and a layer "
                    "of your own runs in plain JAX; use --kernel auto"
                )
            return self.kernel
        device = self._local_devices()[0]
        gpu = self._gpu_properties().get(device, {})
        if gpu.get("vendor") != "NVIDIA" or not _allows_trials(self.request):
            return self.kernel
        results = self.trial_results or _run_trials(layer, gpu, jax.local_devices().index(device))
        return tuning.best_kernel(results, native_only=requested == "native", previous=previous)

    def with_auto_precision(
        self, tokens: float, hidden_size: int, vocab_size: int, resumed: Mapping[str, Any]
    ) -> "Hardware":
        """Resolves --precision auto for updates of this size. A resumed run keeps its precision."""
        if self.request.precision != "auto" or self.on_gpu or self.request.coordinator:
            return self
        if not host.has_native_bfloat16():
            return self
        if previous := self._previous_setting(resumed, "precision"):
            return replace(self, precision=previous)
        size = tuning.UpdateSize(tokens, hidden_size, vocab_size)
        if not tuning.is_large_enough_for_bfloat16(size):
            return self
        if self.kernel == "native" and not kernels.can_load_bfloat16():
            return self
        # A deterministic run must not depend on a timing, which may come out differently next time.
        if self.request.deterministic or tuning.bfloat16_is_faster(size, self.kernel):
            return replace(self, precision="bfloat16")
        return self

    def _previous_setting(self, resumed: Mapping[str, Any], name: str) -> str | None:
        """Reads a resumed run's setting, unless the run has moved between the CPU and a GPU."""
        was_on_gpu = any("gpu" in device for device in resumed.get("devices") or ())
        return resumed.get(name) if was_on_gpu == self.on_gpu else None

    def free_memory(self) -> tuple[int, int | None]:
        """Returns the free bytes on the host, and on the fullest GPU or None without a GPU."""
        if not self.on_gpu:
            return host.free_memory(), None
        return host.free_memory(), min(map(self._free_gpu_memory, self._local_devices()))

    def _free_gpu_memory(self, device: jax.Device) -> int:
        statistics = device.memory_stats() or {}
        limits = [statistics["bytes_limit"]] if "bytes_limit" in statistics else []
        # JAX's limit is a fraction of the whole GPU, and ignores what other programs have taken.
        gpu = self._gpu_properties().get(device, {})
        used = gpu.get("environment", {}).get("memory_used_bytes")
        if used and "memory_size" in gpu:
            limits.append(gpu["memory_size"] - int(used) + statistics.get("pool_bytes", 0))
        return min(limits) - statistics.get("bytes_in_use", 0) if limits else sys.maxsize

    @contextmanager
    def as_default(self) -> Iterator[None]:
        """Makes the first device JAX's default and turns float64 off, in this thread only."""
        with jax.default_device(self.devices[0]), jax.enable_x64(False):
            yield

    def in_use(self) -> AbstractContextManager[None]:
        """Wraps a script's work, so that a failure in one process of several ends it at once."""
        return cluster.exiting_on_failure()

    def compile(self, step: jax.stages.Lowered) -> jax.stages.Compiled:
        if self.owns_process or self.on_gpu:
            return step.compile()
        return cache.compile_cached(step, self.devices)

    def devices_of(self, arrays: Any) -> list[str]:
        """Names the devices that the arrays are really on, GPUs first and in numerical order."""
        leaves = jax.tree.leaves(arrays)
        names = {name for leaf in leaves for name in placement.devices_of(leaf, self.names)}
        return sorted(names, key=lambda name: ("gpu" not in name, len(name), name))

    def placement(self, step: jax.stages.Compiled, arrays: Mapping[str, Any]) -> tuple[str, str]:
        """Returns the summary and the full text of the --logDevicePlacement log."""
        return placement.log(step, arrays, self.names)

    def facts(self, arrays: Any) -> dict[str, Any]:
        """Returns what summary.json records about the hardware and the software."""
        if self.on_gpu:
            properties = self._gpu_properties()
        else:
            properties = dict.fromkeys(self._local_devices(), host.cpu_properties())
        is_native_bfloat16 = self.kernel == "native" and self.precision == "bfloat16"
        versions = {name: metadata.version(name) for name in ("jax", "jaxlib", "optax", "numpy")}
        return {
            "kernel": self.kernel,
            "amx": is_native_bfloat16 and kernels.bfloat16_build() == "amx",
            "threads": None if self.on_gpu else host.cores(),
            "tf32": self._uses_tf32(),
            "devices": self.devices_of(arrays),
            "device_properties": [
                {"name": self.names[device], "properties": fields}
                for device, fields in properties.items()
            ],
            "versions": {"rnn7": VERSION, "python": platform.python_version()} | versions,
        }

    def _uses_tf32(self) -> bool:
        """Whether float32 matrix multiplications use TF32, the default on Ampere and later GPUs."""
        if jax.default_matmul_precision.value in ("highest", "float32"):
            return False
        return any(
            float(gpu.get("environment", {}).get("compute_capability", 0)) >= AMPERE_CAPABILITY
            for gpu in self._gpu_properties().values()
        )

    def _local_devices(self) -> list[jax.Device]:
        return [device for device in self.devices if device.process_index == jax.process_index()]

    def _gpu_properties(self) -> dict[jax.Device, Properties]:
        """Describes this process's GPUs. The result is empty on the CPU."""
        if not self.on_gpu:
            return {}
        visible = dict(zip(jax.local_devices(), inventory.gpu_properties(), strict=False))
        return {device: visible[device] for device in self._local_devices() if device in visible}


def start(request: Request, chosen: choice.Choice, layer: LayerCallback | None) -> Hardware:
    """Starts JAX in a process that `process.choose_devices` has set up."""
    platforms = "cpu" if chosen.platform == "cpu" else f"{chosen.platform},cpu"
    jax.config.update("jax_platforms", platforms)
    if request.cpu_devices:
        jax.config.update("jax_num_cpu_devices", request.cpu_devices)
    cache.configure_jax_cache(distributed=(request.num_processes or 1) > 1)
    if request.coordinator:
        cluster.join(request)
    precision = _initial_precision(request)

    # The trials come before JAX opens the GPU, which in exclusive mode admits only one process.
    trial_results = None
    if layer and chosen.platform == "cuda" and plugin.installed() and _allows_trials(request):
        shape = layer(len(chosen.numbers), precision)
        if shape is not None:
            gpus = inventory.gpu_properties()
            trial_results = _run_trials(shape, gpus[0] if gpus else {}, device=0)

    if chosen.numbers and (problem := _try_opening_gpus(chosen)):
        chosen = choice.fall_back_to_cpu(request, chosen, problem)
        jax.extend.backend.clear_backends()
        jax.config.update("jax_platforms", "cpu")
    names = _name_devices(chosen.numbers or tuple(range(request.cpu_devices or 1)))
    return Hardware(names, request, precision, trial_results=trial_results, owns_process=True)


def attach(request: Request) -> Hardware:
    """Picks among the devices that JAX already has, for a program that uses rnn7 as a library."""
    if request.threads or request.coordinator or request.gpu_memory_fraction:
        raise BadInput(
            "--threads, --gpuMemoryFraction and --coordinator set up a whole process; "
            "use them with the scripts"
        )
    cpu_count = request.cpu_devices or 1
    if cpu_count > 1:
        with suppress(RuntimeError):  # JAX has started already.
            jax.config.update("jax_num_cpu_devices", cpu_count)
    chosen = choice.choose_on_this_machine(request)
    if chosen.numbers:
        if request.deterministic:
            raise BadInput(
                "--deterministic: sets up a whole process for a GPU; use it with the scripts"
            )
        gpus = _local_gpus()
        if max(chosen.numbers) < len(gpus):
            names = {gpus[number]: f"gpu:{number}" for number in chosen.numbers}
            return Hardware(names, request, _initial_precision(request))
        problem = f"GPU {max(chosen.numbers)} is present, but JAX has not opened it"
        choice.fall_back_to_cpu(request, chosen, problem)
    cpus = jax.local_devices(backend="cpu")
    if len(cpus) < cpu_count:
        raise BadInput(
            f"--cpuDevices {cpu_count}: JAX has started with {len(cpus)}; "
            f"set JAX_NUM_CPU_DEVICES={cpu_count} before Python starts"
        )
    names = {cpus[number]: f"cpu:{number}" for number in range(cpu_count)}
    return Hardware(names, request, _initial_precision(request))


def _allows_trials(request: Request) -> bool:
    """Rules out runs that must repeat or agree across processes, because timings vary."""
    return request.kernel != "jax" and not (request.deterministic or request.coordinator)


def _run_trials(layer: LayerShape, gpu: Properties, device: int) -> tuning.TrialResults:
    model_and_driver = f"{gpu.get('model')} {gpu.get('environment', {}).get('driver')}"
    return tuning.run_trials(tuning.candidate_kernels(layer), layer, model_and_driver, device)


def _initial_precision(request: Request) -> str:
    return "float32" if request.precision == "auto" else request.precision


def _local_gpus() -> list[jax.Device]:
    return [device for device in jax.local_devices() if device.platform != "cpu"]


def _try_opening_gpus(chosen: choice.Choice) -> str | None:
    """Makes JAX open the chosen GPUs, and returns what went wrong, if anything."""
    causes: list[str] = []

    def capture(record: logging.LogRecord) -> bool:
        # A plugin that cannot start only logs its traceback. JAX then raises "unknown backend".
        if record.exc_info:
            causes.append(str(record.exc_info[1]))
        return record.levelno < logging.WARNING

    logging.getLogger("jax._src.xla_bridge").addFilter(capture)
    try:
        if len(_local_gpus()) == len(chosen.numbers):
            return None
    except (RuntimeError, AssertionError) as error:
        causes.append(str(error))
    if driver_error := inventory.nvidia_driver_error():
        causes.insert(0, driver_error)
    problem = f"GPU {','.join(map(str, chosen.numbers))} is present, but JAX cannot open it"
    return f"{problem} ({errors.first_line(causes[0])})" if causes else problem


def _name_devices(numbers: tuple[int, ...]) -> dict[jax.Device, str]:
    """Names the devices of every process, by the numbers that the process was given."""
    distributed = jax.process_count() > 1
    by_process = multihost_utils.process_allgather(np.array(numbers)) if distributed else [numbers]
    names = {}
    for process, process_numbers in enumerate(by_process):
        prefix = f"process{process}/" if distributed else ""
        devices = [device for device in jax.devices() if device.process_index == process]
        for device, number in zip(devices, process_numbers, strict=False):
            names[device] = f"{prefix}{device.platform}:{number}"
    return names

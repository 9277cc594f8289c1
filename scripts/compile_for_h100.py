"""Compiles the training step for an H100 with each kernel. It needs the CUDA plugin, and no GPU.

Usage: python -m scripts.compile_for_h100 [train.py's flags]
"""

import os
import re
import sys
import time
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax.experimental import rnn, topologies
from jax.sharding import NamedSharding

from rnn7.flags import train as train_flags
from rnn7.training import step
from rnn7.training.engine import Engine
from rnn7.training.problem import Problem
from rnn7.training.reading import read_dataset

ARRAY = r"\w+\[[\d,]*\]\{[\d,]*\}"
H100 = """
gpu_device_info {
  threads_per_block_limit: 1024 threads_per_warp: 32 threads_per_core_limit: 2048
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 device_memory_size: 84942979072
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
  driver_version: "13.0.0" runtime_version: "13.0.0" compile_time_toolkit_version: "13.0.0"
  dnn_version: "9.12.0"
}
platform_name: "CUDA" dnn_version_info { major: 9 minor: 12 } device_description_str: "H100"
"""


def main(arguments: list[str]) -> None:
    settings = train_flags.parse(arguments)
    data = read_dataset(settings.task)
    settings = train_flags.apply_auto_recipe(settings, data)
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"  # That check needs a driver.
    jax.devices()  # This registers the plugin.
    topology = topologies.get_topology_desc(platform="cuda", topology="1x1x1", target_config=H100)

    def put_shapes(_: Engine, tree: Any, layout: Any) -> Any:
        sharding = NamedSharding(
            jax.sharding.Mesh(np.array(topology.devices), (step.AXIS,)), layout
        )
        return jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), tree
        )

    sizes = "compute_rnn_workspace_reserve_space_sizes"  # This function asks the GPU.
    with (
        mock.patch.object(Engine, "_put", put_shapes),
        mock.patch.object(vars(rnn)["gpu_rnn"], sizes, lambda *_: (1024, 1024)),
    ):
        for kernel in ("jax", "graphs", "cudnn"):
            problem = Problem.of(settings.task, data, 1, "float32", kernel)
            engine = Engine(problem, settings.training, topology.devices)
            batches = engine.send([next(problem.train.epoch((0, 0), 0))])[0]
            started = time.process_time()
            lowered = engine.train_step.lower(engine.place(engine.initial_state()), batches)
            compiled = lowered.compile()
            seconds = time.process_time() - started
            text, memory = compiled.as_text() or "", compiled.memory_analysis()
            layouts = cudnn_layouts(text)
            print(
                f"{kernel}: {seconds:.0f} CPU seconds, {engine.steps_per_dispatch} updates a "
                f"dispatch, {len(layouts)} arrays to and from cuDNN, {text.count(' while(')} "
                f"loops, {getattr(memory, 'temp_size_in_bytes', 0):,} bytes of temporaries"
            )
            if kernel == "cudnn" and not layouts:
                sys.exit("the step does not call cuDNN")
            if wrong := [layout for layout in layouts if not is_row_major(layout)]:
                sys.exit(f"cuDNN takes every array to be row-major, but gets {wrong}")


def cudnn_layouts(text: str) -> list[str]:
    """Lists the layouts, such as `f32[4,2]{1,0}`, that cuDNN's calls take and give in HLO text."""
    layout_of = dict(re.findall(rf"(%[\w.-]+) = ({ARRAY})", text))
    layouts = []
    for results, operands in re.findall(
        r'= (.*) custom-call\((.*)\), custom_call_target="cudnn_rnn', text
    ):
        layouts += re.findall(ARRAY, results)
        layouts += [layout_of[name] for name in re.findall(r"%[\w.-]+", operands)]
    return layouts


def is_row_major(array: str) -> bool:
    """An axis of size 1 may be anywhere in the order."""
    shape, order = array.partition("[")[2].split("]")
    sizes = [int(size) for size in re.findall(r"\d+", shape)]
    minor_first = [int(axis) for axis in re.findall(r"\d+", order)]
    axes = [axis for axis in minor_first if sizes[axis] > 1]
    return axes == sorted(axes, reverse=True)


if __name__ == "__main__":
    main(sys.argv[1:])

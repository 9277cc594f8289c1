"""Prints the peak FLOP/s of matrix multiplication on the given `--gpu`, as JSON by precision.

Neither library is faster on every CPU, so on a CPU this takes the better of PyTorch and JAX.
"""

import json
import sys
import timeit
from functools import partial

import torch

from rnn7.devices import host
from rnn7.devices.process import choose_devices, open_devices
from rnn7.flags import train as train_flags
from rnn7.system import console


def main(gpu: int) -> None:
    request = train_flags.parse(["--gpu=-1"]).device
    open_devices(request, choose_devices(request))

    import jax

    from rnn7.models.matmul import dot

    size, device = (1536, "cpu") if gpu < 0 else (8192, f"cuda:{gpu}")
    torch.set_float32_matmul_precision("high")  # TF32 on a GPU, as JAX and cuDNN use

    def peak(precision: str) -> float:
        tensor = torch.ones(size, size, dtype=getattr(torch, precision), device=device)
        matmuls = [lambda: (tensor @ tensor)[0, 0].item()]
        if gpu < 0:
            array = jax.numpy.ones((size, size), precision)
            square = jax.jit(partial(dot, precision=precision))
            matmuls.append(lambda: square(array, array).block_until_ready())
        seconds = min(min(timeit.repeat(matmul, number=1, repeat=20)) for matmul in matmuls)
        return 2 * size**3 / seconds

    precisions = ["float32", "bfloat16"] if gpu >= 0 or host.has_native_bfloat16() else ["float32"]
    console.say(json.dumps({precision: peak(precision) for precision in precisions}))


if __name__ == "__main__":
    main(int(sys.argv[1]))

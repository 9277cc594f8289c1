"""Prints the best matrix-product rate, in FLOP/s, on the given `--gpu`, as JSON by precision.

Neither library is the faster on every CPU, so there this takes the better of PyTorch and JAX.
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
        theirs = torch.ones(size, size, dtype=getattr(torch, precision), device=device)
        products = [lambda: (theirs @ theirs)[0, 0].item()]
        if gpu < 0:
            ours = jax.numpy.ones((size, size), precision)
            square = jax.jit(partial(dot, precision=precision))
            products.append(lambda: square(ours, ours).block_until_ready())
        return 2 * size**3 / min(min(timeit.repeat(each, number=1, repeat=20)) for each in products)

    precisions = ["float32", "bfloat16"] if gpu >= 0 or host.has_native_bfloat16() else ["float32"]
    console.say(json.dumps({precision: peak(precision) for precision in precisions}))


if __name__ == "__main__":
    main(int(sys.argv[1]))

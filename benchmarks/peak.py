"""Prints the best matrix-product rate, in FLOP/s, on the given `--gpu`, as JSON by precision.

Neither library is the faster on every CPU, so there this takes the better of PyTorch and JAX.
"""

import json
import sys
import timeit
from functools import partial

import torch

import flags.train
from devices import host
from devices.process import open_devices
from inference import model_file
from system import console


def main(gpu: int) -> None:
    open_devices(flags.train.parse(["--gpu=-1"], model_file.flags_of).device)

    import jax

    from models.products import dot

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

"""Prints the best float32 matrix-product rate, in FLOP/s, of PyTorch on the given `--gpu`."""

import sys
import time

import torch


def main(gpu: int) -> None:
    size, device = (1536, "cpu") if gpu < 0 else (8192, f"cuda:{gpu}")
    torch.set_float32_matmul_precision("high")  # TF32 on a GPU, as JAX and cuDNN use
    matrix, seconds = torch.rand(size, size, device=device), []
    for _ in range(20):
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - started)
    print(2 * size**3 / min(seconds))


if __name__ == "__main__":
    main(int(sys.argv[1]))

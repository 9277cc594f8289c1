"""Times a server on this machine: python -m benchmarks.serving PORT PROMPTS_FILE."""

import asyncio
import itertools
import statistics
import sys
import time
from pathlib import Path

import aiohttp

from rnn7.system import console

SECONDS = 5


async def measure(port: int, prompts: list[str], clients: int) -> str:
    """Keeps `clients` requests in flight for SECONDS, and reports throughput and latency."""
    times = []
    endless = itertools.cycle(prompts)
    end = time.perf_counter() + SECONDS

    async def client(session: aiohttp.ClientSession) -> None:
        while (started := time.perf_counter()) < end:
            body = {"messages": [{"role": "user", "content": next(endless)}]}
            async with session.post("/v1/chat/completions", json=body) as response:
                await response.read()
            times.append(time.perf_counter() - started)

    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", raise_for_status=True) as session:
        await asyncio.gather(*(client(session) for _ in range(clients)))
    rate = len(times) / (time.perf_counter() - end + SECONDS)
    median = 1000 * statistics.median(times)
    p95 = 1000 * statistics.quantiles(times, n=20)[-1]
    return (
        f"{clients} at once: {rate:.0f} a second; median {median:.0f} ms, 95% within {p95:.0f} ms"
    )


if __name__ == "__main__":
    lines = list(filter(str.strip, Path(sys.argv[2]).read_text("utf-8").splitlines()))
    for count in (1, 32):
        console.say(asyncio.run(measure(int(sys.argv[1]), lines, count)))

"""Times a server on this machine.

python -m benchmarks.serving PORT PROMPTS    for a chatbot, with a prompt on each line
python -m benchmarks.serving PORT TABLE      for a forecaster, with a small CSV file of one series
"""

import asyncio
import itertools
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import aiohttp

from rnn7.serving.requests import MAX_BYTES
from rnn7.system import console

SECONDS = 5
CHAT_CLIENTS = (1, 32)
LARGE_FORECASTS = (0, 2, 20)  # So many are kept waiting beside the small one.

Send = Callable[[], Awaitable[None]]


async def measure(send: Send, clients: int) -> str:
    """Keeps `clients` requests in flight for SECONDS, and reports throughput and latency."""
    times = []
    start = time.perf_counter()

    async def client() -> None:
        while (sent := time.perf_counter()) < start + SECONDS:
            await send()
            times.append(1000 * (time.perf_counter() - sent))

    await asyncio.gather(*(client() for _ in range(clients)))
    rate = len(times) / (time.perf_counter() - start)
    median = statistics.median(times)
    p95 = sorted(times)[int(0.95 * len(times))]
    return f"{rate:.1f} a second; median {median:.0f} ms, 95% within {p95:.0f} ms"


async def time_chat(session: aiohttp.ClientSession, lines: list[str]) -> None:
    prompts = itertools.cycle(lines)

    async def send() -> None:
        body = {"messages": [{"role": "user", "content": next(prompts)}]}
        async with session.post("/v1/chat/completions", json=body) as response:
            await response.read()

    for clients in CHAT_CLIENTS:
        console.say(f"{clients} at once: {await measure(send, clients)}")


async def time_forecasts(session: aiohttp.ClientSession, lines: list[str]) -> None:
    """Times one client with a small table, while others keep sending the largest that fits."""
    small_table, large_table = "\n".join(lines), many_series(lines)

    async def send(table: str = small_table) -> None:
        async with session.post("/v1/predict", json={"input": table}) as response:
            await response.read()

    async def keep_sending_large() -> None:
        while True:
            await send(large_table)

    for count in LARGE_FORECASTS:
        async with asyncio.TaskGroup() as group:
            others = [group.create_task(keep_sending_large()) for _ in range(count)]
            await asyncio.sleep(1)  # They all arrive first.
            console.say(f"Beside {count} large forecasts: {await measure(send, clients=1)}")
            for task in others:
                task.cancel()


def many_series(lines: list[str]) -> str:
    """Repeats a table's rows under new ids, until the JSON body nearly reaches the limit."""
    header, *rows = (line.replace('"', "") for line in lines)
    id_and_escapes = len("s1234,\\n")
    count = int(0.95 * MAX_BYTES) // sum(len(row) + id_and_escapes for row in rows)
    copies = (f"s{number},{row}" for number in range(count) for row in rows)
    return "\n".join([f"unique_id,{header}", *copies])


async def main(port: int, file: Path) -> None:
    lines = list(filter(str.strip, file.read_text("utf-8").splitlines()))
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", raise_for_status=True) as session:
        async with session.get("/v1/models") as response:
            (model,) = (await response.json())["data"]
        await (time_forecasts if model["task"] == "forecast" else time_chat)(session, lines)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), Path(sys.argv[2])))

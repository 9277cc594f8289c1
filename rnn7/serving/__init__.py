"""The server of `eval.py --serve`: a web page and an OpenAI-compatible API, on aiohttp."""

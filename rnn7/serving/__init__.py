"""eval.py's --serve: a page and an API in OpenAI's shape, on aiohttp."""

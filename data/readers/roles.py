"""Tells from its speakers' names whether a conversation is between a user and an assistant."""

from rnn7.data.readers.messages import ASSISTANT, SYSTEM, TOOL, USER, Message

USERS = set("user human prompter customer client usr patient you q question prompt".split())
ASSISTANTS = set("assistant gpt chatgpt chatbot bot".split())
FACING_A_USER = set("ai model agent support operator bing bard claude a answer response".split())
SYSTEMS = set("system sys developer".split())
TOOLS = set(
    "tool function ipython observation function_call function_response function_result "
    "tool_call tool_calls tool_response tool_result".split()
)
NAMES = USERS | ASSISTANTS | FACING_A_USER | SYSTEMS | TOOLS


def with_roles(messages: list[Message]) -> list[Message]:
    names = [(each.speaker or "").lower() for each in messages]
    roles = dict.fromkeys(SYSTEMS, SYSTEM) | dict.fromkeys(TOOLS, TOOL)
    assistants = set(ASSISTANTS)
    if users := USERS.intersection(names):
        assistants |= FACING_A_USER - (set() if "q" in users else {"a"})
        first = min(map(names.index, users))
        if not set(names) - USERS - SYSTEMS - TOOLS:  # in task-oriented corpora, `system` replies
            assistants |= {"system", "sys"}.intersection(names[first:])
    roles |= dict.fromkeys(users, USER) | dict.fromkeys(assistants, ASSISTANT)
    return [
        each if each.role or name not in roles else each._replace(role=roles[name])
        for each, name in zip(messages, names, strict=True)
    ]

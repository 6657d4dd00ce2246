"""How servers count a prompt's tokens, and the ways in which they cut one that is too long.

A cut takes the length of each message, the system's first, and the context's. It gives the number
of tokens that are read.
"""

import json
import re


def tokens(value):
    """One for each short run of letters, and for every other character but a space."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return len(re.findall(r"[A-Za-z]{1,6}|\S", text))


def lengths(request):
    """Of any API's request. The tools go with the system's message."""
    messages = request.get("messages") or request["input"]
    system = request.get("system") or request.get("instructions")
    if system is None:
        system, messages = messages[0]["content"], messages[1:]
    bodies = (one["content"] if one.keys() == {"role", "content"} else one for one in messages)
    return [tokens(system) + tokens(request.get("tools", "")), *(4 + tokens(b) for b in bodies)]


def to_fit(messages, context):
    """As vLLM's truncate_prompt_tokens, and Ollama with one long message."""
    return min(sum(messages), context)


def to_half(messages, context):
    """To leave room for the reply."""
    return sum(messages) if sum(messages) <= context else context // 2


def in_blocks(messages, context):
    """As llama.cpp's context shift has: half a context at a time."""
    read = sum(messages)
    while read > context:
        read -= context // 2
    return read


def oldest_messages(messages, context):
    """As Ollama, and LM Studio's rolling window: the memo is the first to go."""
    return _dropping(messages, context, 1)


def middle_messages(messages, context):
    """As LM Studio's truncateMiddle: the first user's message stays."""
    return _dropping(messages, context, 2)


def _dropping(messages, context, kept):
    while sum(messages) > context and len(messages) > kept + 1:
        messages = messages[:kept] + messages[kept + 1 :]
    return to_fit(messages, context)


CUTS = to_fit, to_half, in_blocks, oldest_messages, middle_messages

"""Check, by a server's own counts of tokens, that it reads the whole of every prompt.

A server whose context is too small may answer all the same. It cuts the prompt's start or its
middle, drops whole messages, or forgets the start while it writes, and its reply does not say so.
Each leaves the count short. Since no tokenizer is at hand, the server itself is asked how long the
memo is, half at a time. A prompt is whole if its count, less that of the same prompt without the
memo, is that length.
"""

import json
from functools import cached_property
from typing import Any, NamedTuple

from qpwm.xq.judge import prompts
from qpwm.xq.judge.apis import Reply, Schemas
from qpwm.xq.judge.audit import Stopped
from qpwm.xq.judge.endpoint import Endpoint

SLACK = 32  # tokens by which counts may fail to add up, since a token can span a seam
_FILLER = " the"  # one token in any vocabulary
_SHORTEST_REPLY = 16  # the least limit that the Responses API takes


class Prompt(NamedTuple):
    """All that a model reads for one reply: its instructions, the conversation and the tools."""

    system: str
    history: list[Any]  # whose first message holds the memo
    tools: Schemas

    def size(self) -> int:
        """Return the conversation's length in bytes."""
        return len(json.dumps(self.history, ensure_ascii=False).encode())

    def follows_results(self) -> bool:
        """Say whether it adds tools' results to the last prompt, which it then holds whole.

        After a user's words, a server may rightly leave out the model's earlier reasoning.
        """
        last = self.history[-1]
        return not (last.get("role") == "user" and isinstance(last["content"], str))

    def without(self, memo: str) -> "Prompt":
        """Return the same prompt with the memo taken out of its first message."""
        first, *rest = self.history
        emptied = first | {"content": first["content"].replace(memo, ".", 1)}  # none may be blank
        return self._replace(history=[emptied, *rest])

    def padded(self, tokens: int) -> "Prompt":
        """Add an exchange with this many tokens of filler, where a server drops messages first."""
        first, *rest = self.history
        filler = {"role": "assistant", "content": "OK" + _FILLER * tokens}
        return self._replace(
            history=[first, filler, {"role": "user", "content": prompts.PROBE}, *rest]
        )


class Reader:
    """Sends one model its prompts, each with the memo, and checks that the server read all."""

    def __init__(self, endpoint: Endpoint, memo: str) -> None:
        self.endpoint, self._memo = endpoint, prompts.fenced("memo", memo)
        self._answered: list[tuple[Prompt, Reply]] = []

    def send(self, prompt: Prompt, limit: int, **how: Any) -> Reply:
        """Get a reply, or stop the case as soon as the counts show a cut."""
        if not self.endpoint.may_cut:
            return self.endpoint.send(*prompt, limit, **how)
        if not self._answered:  # so that a memo that is too long costs no whole case
            self._check_room(prompt, 0)
        reply = self.endpoint.send(*prompt, limit, **how)
        if reply.outcome == "complete":
            if prompt.follows_results():
                least = self._answered[-1][1].usage.read + 1
            else:
                least = self._memo_tokens - SLACK
            self._require(self._tokens_read(reply), least)
            self._answered.append((prompt, reply))
        return reply

    def confirm(self) -> None:
        """Stop the case unless the context had room for its longest prompt and any reply."""
        if self._answered:
            longest, reply = max(self._answered, key=lambda pair: pair[0].size())
            needed = max(sum(reply.usage) for _, reply in self._answered)
            # More than the slack, or a prompt that was cut by less would pass.
            self._check_room(longest, needed - reply.usage.read + 2 * SLACK)

    def _check_room(self, prompt: Prompt, spare: int) -> None:
        """Stop the case unless the server reads this prompt whole, with `spare` tokens added."""
        limit = _SHORTEST_REPLY
        if prompt.tools:  # some servers fail on a call that is cut short
            limit = max(limit, self.endpoint.token_limits[0] - spare)
        due = self._memo_tokens + spare + self._count(prompt.without(self._memo).padded(0), limit)
        self._require(self._count(prompt.padded(spare), limit), due - SLACK)

    @cached_property
    def _memo_tokens(self) -> int:
        """The memo's length in tokens, by the server's counts of its two halves.

        If a half is cut too, this is too low, but still more than would fit.
        """

        def count(text: str) -> int:
            """Count the tokens of the shortest prompt that holds this text."""
            message = {"role": "user", "content": f"{text}\n{prompts.PROBE}".lstrip()}
            return self._count(Prompt(prompts.PROBE, [message], {}), _SHORTEST_REPLY)

        middle = len(self._memo) // 2
        return count(self._memo[:middle]) + count(self._memo[middle:]) - 2 * count("")

    def _count(self, prompt: Prompt, limit: int) -> int:
        """Send a prompt only to learn how many of its tokens the server read."""
        return self._tokens_read(self.endpoint.send(*prompt, limit))

    def _tokens_read(self, reply: Reply) -> int:
        """Return the server's count of the tokens that it read, or stop the case if it has none."""
        if not reply.usage.read:
            raise self._stop_error(
                "does not report how many tokens it read, so it may have cut the memo. "
                "Use a server, or a version of it, whose replies have their `usage`."
            )
        return reply.usage.read

    def _require(self, read: int, least: int) -> None:
        """Stop the case if the server read fewer tokens than the least that were sent."""
        if read < least:
            raise self._stop_error(
                f"read {read:,} tokens where at least {least:,} were due, so its context does not "
                "hold the whole prompt and its reply. Give it a longer context (for Ollama, set "
                "OLLAMA_CONTEXT_LENGTH), use another model, or shorten the memo."
            )

    def _stop_error(self, fault: str) -> Stopped:
        """Make the error that stops the case for a fault of this model's server."""
        return Stopped(f"{self.endpoint.model} at {self.endpoint.host} {fault}")

"""The two APIs, Anthropic Messages and OpenAI Chat Completions, in one shape."""

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Protocol

Schemas = Mapping[str, tuple[str, dict[str, Any]]]  # each tool's description and arguments
Message = dict[str, Any]


class Call(NamedTuple):
    id: str
    name: str
    arguments: Any  # the text as it came, if it is not strict JSON


class Reply(NamedTuple):
    outcome: Literal["complete", "truncated", "refused", "failed"]
    stop: str  # in the API's own words
    text: str
    calls: list[Call]
    messages: list[Any]  # to be sent back as they are, with any reasoning in them


class Api(Protocol):
    key_variable: str

    def send(
        self,
        client: Any,
        system: str,
        history: list[Any],
        tools: Schemas,
        limit: int,
        **request: Any,
    ) -> Reply: ...

    def results(self, results: list[tuple[Call, dict[str, Any]]]) -> list[Message]: ...


class Anthropic:
    key_variable = "ANTHROPIC_API_KEY"

    def send(
        self,
        client: Any,
        system: str,
        history: list[Any],
        tools: Schemas,
        limit: int,
        **request: Any,
    ) -> Reply:
        if tools:
            request["tools"] = [
                {"name": name, "description": about, "input_schema": schema}
                for name, (about, schema) in tools.items()
            ]
        got = client.messages.create(system=system, messages=history, max_tokens=limit, **request)
        text = "".join(block.text for block in got.content if block.type == "text")
        calls = [
            Call(block.id, str(block.name), _arguments(json.dumps(block.input)))
            for block in got.content
            if block.type == "tool_use"
        ]
        outcomes: dict[str, Any] = {"end_turn": "complete", "tool_use": "complete"}
        outcomes |= {"max_tokens": "truncated", "refusal": "refused"}
        outcome = outcomes.get(got.stop_reason, "failed")
        # The API rejects an empty message in the history.
        return Reply(
            outcome, str(got.stop_reason), text, calls, [got.to_param()] if text or calls else []
        )

    def results(self, results: list[tuple[Call, dict[str, Any]]]) -> list[Message]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": json.dumps(result),
                "is_error": "error" in result,
            }
            for call, result in results
        ]
        return [{"role": "user", "content": blocks}]


class OpenAI:
    """Chat Completions, which is the API that compatible servers implement."""

    key_variable = "OPENAI_API_KEY"

    def send(
        self,
        client: Any,
        system: str,
        history: list[Any],
        tools: Schemas,
        limit: int,
        **request: Any,
    ) -> Reply:
        if tools:
            request["tools"] = [
                {"type": "function", "function": {"name": n, "description": d, "parameters": s}}
                for n, (d, s) in tools.items()
            ]
        messages = [{"role": "system", "content": system}, *history]
        got = client.chat.completions.create(
            messages=messages, max_completion_tokens=limit, **request
        )
        stop, message = got.choices[0].finish_reason, got.choices[0].message
        calls = []
        for one in message.tool_calls or []:
            calls.append(Call(one.id, str(one.function.name), _arguments(one.function.arguments)))
            # Some servers parse the history, and would reject all of it for one bad call.
            valid = isinstance(calls[-1].arguments, dict)
            one.function.arguments = json.dumps(calls[-1].arguments if valid else {})
        outcomes: dict[str, Any] = {"length": "truncated", "content_filter": "refused"}
        outcome: Any = "refused" if message.refusal else outcomes.get(stop, "complete")
        text = str(message.refusal or message.content or "")
        kept = [message.to_dict(exclude_none=True)] if text or calls else []
        return Reply(outcome, str(stop), text, calls, kept)

    def results(self, results: list[tuple[Call, dict[str, Any]]]) -> list[Message]:
        return [
            {"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)}
            for call, result in results
        ]


APIS: dict[str, Api] = {"anthropic": Anthropic(), "openai": OpenAI()}


def _arguments(text: Any) -> Any:
    try:
        parsed = json.loads(text or "{}") if isinstance(text, str) else text
        json.dumps(parsed, allow_nan=False, ensure_ascii=False).encode()  # as a request needs them
    except (ValueError, RecursionError):
        return str(text)
    return parsed

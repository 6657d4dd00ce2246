"""The two APIs, Anthropic Messages and OpenAI Chat Completions, in one shape."""

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Protocol

Schemas = Mapping[str, tuple[str, dict[str, Any]]]  # each tool's description and arguments
Message = dict[str, Any]
Outcome = Literal["complete", "truncated", "refused", "failed"]


class Request(NamedTuple):
    model: str
    system: str
    history: list[Any]
    tools: Schemas
    limit: int  # in tokens
    timeout: float


class Call(NamedTuple):
    id: str
    name: str
    arguments: Any  # the text as it came, if it is not strict JSON


class Reply(NamedTuple):
    outcome: Outcome
    stop: str  # in the API's own words
    text: str
    calls: list[Call]
    messages: list[Any]  # to be sent back as they are, with any reasoning in them


class Api(Protocol):
    key_variable: str

    def send(self, client: Any, request: Request) -> Reply: ...

    def results(self, results: list[tuple[Call, dict[str, Any]]]) -> list[Message]: ...


class Anthropic:
    key_variable = "ANTHROPIC_API_KEY"

    def send(self, client: Any, request: Request) -> Reply:
        tools = [
            {"name": name, "description": about, "input_schema": schema}
            for name, (about, schema) in request.tools.items()
        ]
        got = client.messages.create(
            model=request.model,
            system=request.system,
            messages=request.history,
            max_tokens=request.limit,
            timeout=request.timeout,
            **({"tools": tools} if tools else {}),
        )
        text = "".join(block.text for block in got.content if block.type == "text")
        calls = [
            Call(block.id, str(block.name), _arguments(json.dumps(block.input)))
            for block in got.content
            if block.type == "tool_use"
        ]
        outcomes: dict[str, Outcome] = {"end_turn": "complete", "tool_use": "complete"}
        outcomes |= {"max_tokens": "truncated", "refusal": "refused"}
        outcome = outcomes.get(got.stop_reason, "failed")
        kept = [got.to_param()] if text or calls else []  # the API rejects an empty message
        return Reply(outcome, str(got.stop_reason), text, calls, kept)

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

    def send(self, client: Any, request: Request) -> Reply:
        tools = [
            {"type": "function", "function": {"name": name, "description": about, "parameters": of}}
            for name, (about, of) in request.tools.items()
        ]
        got = client.chat.completions.create(
            model=request.model,
            messages=[{"role": "system", "content": request.system}, *request.history],
            max_completion_tokens=request.limit,
            timeout=request.timeout,
            **({"tools": tools} if tools else {}),
        )
        stop, message = got.choices[0].finish_reason, got.choices[0].message
        calls = []
        for one in message.tool_calls or []:
            calls.append(Call(one.id, str(one.function.name), _arguments(one.function.arguments)))
            # Some servers parse the history, and would reject all of it for one bad call.
            valid = isinstance(calls[-1].arguments, dict)
            one.function.arguments = json.dumps(calls[-1].arguments if valid else {})
        outcomes: dict[str, Outcome] = {"length": "truncated", "content_filter": "refused"}
        outcome: Outcome = "refused" if message.refusal else outcomes.get(stop, "complete")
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

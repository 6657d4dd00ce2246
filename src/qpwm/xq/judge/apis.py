"""The two APIs, Anthropic Messages and OpenAI Chat Completions, in one shape."""

import json
from collections.abc import Mapping
from math import isfinite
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


class ErrorBody(Exception):
    """An error that came with status 200, as some gateways send them."""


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
        _check(got)
        text = _encodable("".join(block.text for block in got.content if block.type == "text"))
        calls = [
            Call(_encodable(block.id), str(block.name), _arguments(json.dumps(block.input)))
            for block in got.content
            if block.type == "tool_use"
        ]
        outcomes: dict[str, Outcome] = {"end_turn": "complete", "tool_use": "complete"}
        outcomes |= {"max_tokens": "truncated", "refusal": "refused"}
        outcome = outcomes.get(got.stop_reason, "failed")
        blocks = [block.to_dict(warnings=False) for block in got.content]
        echo = {"role": "assistant", "content": _encodable(blocks)}
        kept = [echo] if text or calls else []  # the API rejects an empty message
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
        _check(got)
        stop, message = got.choices[0].finish_reason, got.choices[0].message
        echo = _encodable(message.to_dict(exclude_none=True, warnings=False))
        read = [_function_call(one, n) for n, one in enumerate(echo.pop("tool_calls", []))]
        calls = [call for call, _ in read]
        if read:
            echo["tool_calls"] = [mended for _, mended in read]
        outcomes: dict[str, Outcome] = {"length": "truncated", "content_filter": "refused"}
        outcome: Outcome = "refused" if message.refusal else outcomes.get(stop, "complete")
        text = _encodable(str(message.refusal or message.content or ""))
        kept = [echo] if text or calls else []
        return Reply(outcome, str(stop), text, calls, kept)

    def results(self, results: list[tuple[Call, dict[str, Any]]]) -> list[Message]:
        return [
            {"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)}
            for call, result in results
        ]


APIS: dict[str, Api] = {"anthropic": Anthropic(), "openai": OpenAI()}


def _check(got: Any) -> None:
    if error := getattr(got, "error", None):
        raise ErrorBody(error)


def _function_call(sent: Any, position: int) -> tuple[Call, Message]:
    """The call, and a valid form of it: some servers reject a whole history for one bad call."""
    sent = sent if isinstance(sent, dict) else {}
    function = sent["function"] if isinstance(sent.get("function"), dict) else {}
    name = str(function.get("name") or "not_a_function_call")
    call = Call(sent.get("id") or f"call_{position}", name, _arguments(function.get("arguments")))
    arguments = json.dumps(call.arguments if isinstance(call.arguments, dict) else {})
    valid = {"id": call.id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return call, {key: value for key, value in sent.items() if key != "custom"} | valid


def _encodable(value: Any) -> Any:
    """Without lone surrogates or NaN, which a reply can hold but no request can carry."""
    if isinstance(value, dict):
        return {_encodable(name): _encodable(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_encodable(item) for item in value]
    if isinstance(value, float) and not isfinite(value):
        return None
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _arguments(text: Any) -> Any:
    try:
        parsed = json.loads(text or "{}") if isinstance(text, str) else text
        json.dumps(parsed, allow_nan=False, ensure_ascii=False).encode()  # as a request needs them
    except (ValueError, RecursionError):
        return str(text)
    return parsed

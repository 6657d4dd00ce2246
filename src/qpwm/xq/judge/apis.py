"""Three APIs in one shape: Anthropic Messages, and OpenAI's Chat Completions and Responses.

LiteLLM would not do: it reports an unknown ending as `stop`, so a cut-off price would be scored.
"""

import json
from collections.abc import Mapping
from math import isfinite
from typing import Any, Literal, NamedTuple, Protocol

Schemas = Mapping[str, tuple[str, dict[str, Any]]]  # each tool's description and arguments
Message = dict[str, Any]
Outcome = Literal["complete", "truncated", "refused", "failed"]

# Why a reply ended, in any API's words. Every other ending is a failure.
_OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("end_turn", "tool_use", "stop", "tool_calls", "completed"), "complete"),
    **dict.fromkeys(("eos", "eos_token"), "complete"),  # of compatible servers
    **dict.fromkeys(("max_tokens", "length", "max_output_tokens"), "truncated"),
    **dict.fromkeys(("refusal", "content_filter"), "refused"),
}
_NEWER_LIMIT = "max_completion_tokens"


class Request(NamedTuple):
    model: str
    system: str
    history: list[Any]
    tools: Schemas
    limit: int  # in tokens
    timeout: float
    form: dict[str, Any] | None = None  # a JSON schema for the reply's text
    varied: bool = False  # at the server's own temperature, so that a second try can differ


class Call(NamedTuple):
    id: str
    name: str
    arguments: Any  # the text as it came, if it is not strict JSON


class Usage(NamedTuple):
    """Tokens as the server counts them, or 0 where it does not."""

    read: int  # with those that it had cached
    written: int


class Reply(NamedTuple):
    outcome: Outcome
    stop: str  # in the API's own words
    text: str
    calls: list[Call]
    messages: list[Any]  # to be sent back as they are, with any reasoning in them
    usage: Usage


class ErrorBody(Exception):
    """An error that came with status 200, as some gateways send them."""


class Api(Protocol):
    def send(self, client: Any, request: Request) -> Reply: ...

    def results(self, results: list[tuple[Call, dict[str, Any]]]) -> list[Message]: ...


class Anthropic:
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
        text = "".join(block.text for block in got.content if block.type == "text")
        calls = [
            Call(_encodable(block.id), str(block.name), _arguments(json.dumps(block.input)))
            for block in got.content
            if block.type == "tool_use"
        ]
        blocks = [  # the API sends blank text, and rejects it
            block.to_dict(warnings=False)
            for block in got.content
            if block.type != "text" or block.text.strip()
        ]
        read = "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"
        usage = Usage(_tokens(got, *read), _tokens(got, "output_tokens"))
        echo = [{"role": "assistant", "content": blocks}]
        return _reply(got.stop_reason, text, calls, echo, usage)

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


class ChatCompletions:
    """The API that compatible servers implement."""

    def __init__(self, **sampling: float) -> None:
        self._sampling = sampling
        self._limit_name = "max_tokens"  # Ollama ignores the newer name, without an error

    def send(self, client: Any, request: Request) -> Reply:
        _check(got := self._create(client, request))
        stop, message = got.choices[0].finish_reason, got.choices[0].message
        echo = _encodable(message.to_dict(exclude_none=True, warnings=False))
        read = [_function_call(one, n) for n, one in enumerate(echo.pop("tool_calls", []))]
        if read:
            echo["tool_calls"] = [mended for _, mended in read]
        text = echo.get("content", "")
        if isinstance(text, list):  # with reasoning in chunks of another type
            text = "".join(one["text"] for one in text if one["type"] == "text")
        usage = Usage(_tokens(got, "prompt_tokens"), _tokens(got, "completion_tokens"))
        return _reply(stop, text, [call for call, _ in read], [echo], usage, message.refusal)

    def _create(self, client: Any, request: Request) -> Any:
        options: dict[str, Any] = {self._limit_name: request.limit}
        if not request.varied:
            options |= self._sampling
        if request.tools:
            options["tools"] = [{"type": "function", "function": f} for f in _functions(request)]
        if request.form:
            form = {"name": "step", "schema": request.form}
            options["response_format"] = {"type": "json_schema", "json_schema": form}
        messages = [{"role": "system", "content": request.system}, *request.history]
        try:
            return client.chat.completions.create(
                model=request.model, messages=messages, timeout=request.timeout, **options
            )
        except Exception as error:
            if self._limit_name == _NEWER_LIMIT or _NEWER_LIMIT not in str(error):
                raise
        self._limit_name = _NEWER_LIMIT  # OpenAI's reasoning models ask for it by name
        return self._create(client, request)

    def results(self, results: list[tuple[Call, dict[str, Any]]]) -> list[Message]:
        return [
            {"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)}
            for call, result in results
        ]


class Responses:
    """The only API on which OpenAI's newer models both reason and call tools."""

    def send(self, client: Any, request: Request) -> Reply:
        # Strict schemas can have no optional arguments.
        tools = [{"type": "function", "strict": False, **one} for one in _functions(request)]
        got = client.responses.create(
            model=request.model,
            instructions=request.system,
            input=request.history,
            max_output_tokens=request.limit,
            store=False,  # so reasoning comes encrypted, and is sent back
            timeout=request.timeout,
            **({"tools": tools} if tools else {}),
        )
        _check(got)
        items = [_encodable(one.to_dict(exclude_none=True, warnings=False)) for one in got.output]
        calls = [
            Call(one["call_id"], str(one["name"]), _arguments(one["arguments"]))
            for one in items
            if one["type"] == "function_call"
        ]
        parts = [part for one in items if one["type"] == "message" for part in one["content"]]
        text, refusal = ("".join(one.get(key, "") for one in parts) for key in ("text", "refusal"))
        stop = getattr(got.incomplete_details, "reason", None) or got.status
        usage = Usage(_tokens(got, "input_tokens"), _tokens(got, "output_tokens"))
        return _reply(stop, text, calls, items, usage, refusal)

    def results(self, results: list[tuple[Call, dict[str, Any]]]) -> list[Message]:
        return [
            {"type": "function_call_output", "call_id": call.id, "output": json.dumps(result)}
            for call, result in results
        ]


def _reply(
    stop: Any, text: str, calls: list[Call], echo: list[Any], usage: Usage, refusal: Any = None
) -> Reply:
    outcome = "refused" if refusal else _OUTCOMES.get(stop, "failed")
    if not (text.strip() or calls):  # servers refuse an empty turn, and some refuse a missing one
        echo = [{"role": "assistant", "content": "(no reply)"}]
    said = _encodable(str(refusal or text))
    return Reply(outcome, str(stop), said, calls, _encodable(echo), usage)


def _tokens(got: Any, *fields: str) -> int:
    """Add up these counts of a reply's usage. A server may leave out any of them, or all."""
    return sum(int(getattr(got.usage, field, None) or 0) for field in fields)


def _functions(request: Request) -> list[dict[str, Any]]:
    return [
        {"name": name, "description": about, "parameters": schema}
        for name, (about, schema) in request.tools.items()
    ]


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

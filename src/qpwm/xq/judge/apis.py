"""Give three APIs one shape: Anthropic Messages, and OpenAI's Chat Completions and Responses.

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
    """All that is sent to a model for one reply, whatever its API."""

    model: str
    system: str
    history: list[Any]
    tools: Schemas
    limit: int  # in tokens
    timeout: float
    form: dict[str, Any] | None = None  # a JSON schema for the reply's text
    varied: bool = False  # at the server's own temperature, so that a second try can differ
    one_line: bool = False  # the server ends the reply at its first line break


class Call(NamedTuple):
    """One call of a tool that a model asked for."""

    id: str
    name: str
    arguments: Any  # the text as it came, if it is not strict JSON


class Usage(NamedTuple):
    """The tokens of one request and its reply, as the server counts them, or 0 if it does not."""

    read: int  # with those that it had cached
    written: int


class Reply(NamedTuple):
    """A model's answer, whatever its API: how it ended, its text and its tool calls."""

    outcome: Outcome
    stop: str  # in the API's own words
    text: str
    calls: list[Call]
    messages: list[Any]  # to be sent back as they are, with any reasoning in them
    usage: Usage


class ErrorBody(Exception):
    """An error that came with status 200, as some gateways send them."""


class Api(Protocol):
    """What the judge needs of a provider's API."""

    def send(self, client: Any, request: Request) -> Reply:
        """Send a request through the provider's official client, and read its reply."""

    def results(self, results: list[tuple[Call, dict[str, Any]]]) -> list[Message]:
        """Put tool calls' results into the messages that give them back to the model."""


class Anthropic:
    """Anthropic's Messages API."""

    def send(self, client: Any, request: Request) -> Reply:
        """Send a request to the Messages API, and read its reply."""
        tools = [
            {"name": name, "description": about, "input_schema": schema}
            for name, (about, schema) in request.tools.items()
        ]
        response = client.messages.create(
            model=request.model,
            system=request.system,
            messages=request.history,
            max_tokens=request.limit,
            timeout=request.timeout,
            **({"tools": tools} if tools else {}),
        )
        _raise_error_body(response)
        text = "".join(block.text for block in response.content if block.type == "text")
        calls = [
            Call(_encodable(block.id), str(block.name), _parse_arguments(json.dumps(block.input)))
            for block in response.content
            if block.type == "tool_use"
        ]
        blocks = [  # the API sends blank text, and rejects it
            block.to_dict(warnings=False)
            for block in response.content
            if block.type != "text" or block.text.strip()
        ]
        input_counts = "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"
        usage = Usage(_tokens(response, *input_counts), _tokens(response, "output_tokens"))
        echo = [{"role": "assistant", "content": blocks}]
        return _make_reply(response.stop_reason, text, calls, echo, usage)

    def results(self, results: list[tuple[Call, dict[str, Any]]]) -> list[Message]:
        """Put all the calls' results into one user message."""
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
    """OpenAI's Chat Completions API, which local and other compatible servers implement too."""

    def __init__(self, **sampling: float) -> None:
        self._sampling = sampling
        self._limit_name = "max_tokens"  # Ollama ignores the newer name, without an error

    def send(self, client: Any, request: Request) -> Reply:
        """Send a request for a chat completion, and read its reply, mending any broken calls."""
        _raise_error_body(response := self._create(client, request))
        stop, message = response.choices[0].finish_reason, response.choices[0].message
        echo = _encodable(message.to_dict(exclude_none=True, warnings=False))
        parsed_calls = [
            _parse_function_call(sent, n) for n, sent in enumerate(echo.pop("tool_calls", []))
        ]
        if parsed_calls:
            echo["tool_calls"] = [mended for _, mended in parsed_calls]
        text = echo.get("content", "")
        if isinstance(text, list):  # with reasoning in chunks of another type
            text = "".join(chunk["text"] for chunk in text if chunk["type"] == "text")
        usage = Usage(_tokens(response, "prompt_tokens"), _tokens(response, "completion_tokens"))
        return _make_reply(
            stop, text, [call for call, _ in parsed_calls], [echo], usage, message.refusal
        )

    def _create(self, client: Any, request: Request) -> Any:
        """Call the client, and again if the server wants the token limit's newer name."""
        options: dict[str, Any] = {self._limit_name: request.limit}
        if not request.varied:
            options |= self._sampling
        if request.one_line:
            options["stop"] = ["\n"]
        if request.tools:
            options["tools"] = [
                {"type": "function", "function": f} for f in _function_specs(request)
            ]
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
        """Put each call's result into a tool message."""
        return [
            {"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)}
            for call, result in results
        ]


class Responses:
    """OpenAI's Responses API, the only one on which its newer models both reason and call tools."""

    def send(self, client: Any, request: Request) -> Reply:
        """Send a request to the Responses API, and read its reply."""
        # Strict schemas can have no optional arguments.
        tools = [{"type": "function", "strict": False, **tool} for tool in _function_specs(request)]
        response = client.responses.create(
            model=request.model,
            instructions=request.system,
            input=request.history,
            max_output_tokens=request.limit,
            store=False,  # so reasoning comes encrypted, and is sent back
            timeout=request.timeout,
            **({"tools": tools} if tools else {}),
        )
        _raise_error_body(response)
        items = [
            _encodable(item.to_dict(exclude_none=True, warnings=False)) for item in response.output
        ]
        calls = [
            Call(item["call_id"], str(item["name"]), _parse_arguments(item["arguments"]))
            for item in items
            if item["type"] == "function_call"
        ]
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        text, refusal = (
            "".join(part.get(key, "") for part in parts) for key in ("text", "refusal")
        )
        stop = getattr(response.incomplete_details, "reason", None) or response.status
        usage = Usage(_tokens(response, "input_tokens"), _tokens(response, "output_tokens"))
        return _make_reply(stop, text, calls, items, usage, refusal)

    def results(self, results: list[tuple[Call, dict[str, Any]]]) -> list[Message]:
        """Put each call's result into an input item."""
        return [
            {"type": "function_call_output", "call_id": call.id, "output": json.dumps(result)}
            for call, result in results
        ]


def _make_reply(
    stop: Any, text: str, calls: list[Call], echo: list[Any], usage: Usage, refusal: Any = None
) -> Reply:
    """Build a Reply from what an API returned. `echo` is what joins the conversation's history."""
    outcome = "refused" if refusal else _OUTCOMES.get(stop, "failed")
    if not (text.strip() or calls):  # servers refuse an empty turn, and some refuse a missing one
        echo = [{"role": "assistant", "content": "(no reply)"}]
    said = _encodable(str(refusal or text))
    return Reply(outcome, str(stop), said, calls, _encodable(echo), usage)


def _tokens(response: Any, *fields: str) -> int:
    """Add up these counts of a reply's usage. A server may leave out any of them, or all."""
    return sum(int(getattr(response.usage, field, None) or 0) for field in fields)


def _function_specs(request: Request) -> list[dict[str, Any]]:
    """Describe the request's tools as the functions of OpenAI's APIs."""
    return [
        {"name": name, "description": about, "parameters": schema}
        for name, (about, schema) in request.tools.items()
    ]


def _raise_error_body(response: Any) -> None:
    """Raise ErrorBody if a response that came with status 200 holds an error."""
    if error := getattr(response, "error", None):
        raise ErrorBody(error)


def _parse_function_call(sent: Any, position: int) -> tuple[Call, Message]:
    """Read a tool call of Chat Completions, and also return a valid form of it for the history.

    Some servers reject a whole history for one bad call.
    """
    sent = sent if isinstance(sent, dict) else {}
    function = sent["function"] if isinstance(sent.get("function"), dict) else {}
    name = str(function.get("name") or "not_a_function_call")
    call = Call(
        sent.get("id") or f"call_{position}", name, _parse_arguments(function.get("arguments"))
    )
    arguments = json.dumps(call.arguments if isinstance(call.arguments, dict) else {})
    valid = {"id": call.id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return call, {key: value for key, value in sent.items() if key != "custom"} | valid


def _encodable(value: Any) -> Any:
    """Replace lone surrogates and NaN in a JSON value: a reply can hold them, but no request."""
    if isinstance(value, dict):
        return {_encodable(name): _encodable(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_encodable(item) for item in value]
    if isinstance(value, float) and not isfinite(value):
        return None
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _parse_arguments(text: Any) -> Any:
    """Parse a call's arguments as strict JSON, or return their text if they are not."""
    try:
        parsed = json.loads(text or "{}") if isinstance(text, str) else text
        json.dumps(parsed, allow_nan=False, ensure_ascii=False).encode()  # as a request needs them
    except (ValueError, RecursionError):
        return str(text)
    return parsed

"""A server on loopback that speaks all three APIs, with the replies that a test has scripted."""

import json
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

from qpwm.xq.judge.prompts import PROBE
from tests.judge.scripted_context import lengths, tokens

STOPS = {  # Anthropic's word, then that of Chat Completions, and of Responses
    "text": ("end_turn", "stop", None),
    "calls": ("tool_use", "tool_calls", None),
    "truncated": ("max_tokens", "length", "max_output_tokens"),
    "refused": ("refusal", "content_filter", "content_filter"),
}


@dataclass
class Turn:
    calls: list = field(default_factory=list)  # of (name, arguments)
    text: str = ""
    stop: str = ""
    message: dict | None = None  # for Chat Completions: sent as it is


@dataclass
class Raw:
    status: int
    body: str = '{"error": {"type": "error", "message": "scripted"}}'
    content_type: str = "application/json"


SILENCE = object()


class ScriptedServer(ThreadingHTTPServer):
    """Requests with tools or a form are the judge's, and the others the forecaster's.

    One that is only sent for its count of tokens is no part of either's script.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.scripts = {"judge": [], "forecaster": []}
        self.requests = {"judge": [], "forecaster": []}
        self.read = sum  # of the messages' lengths, how many tokens it reads; None for no counts
        self.usage = []  # the tokens read and written, for each scripted turn
        self.closing = Event()
        Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        role = "judge" if {"tools", "response_format"} & request.keys() else "forecaster"
        seen = self.server.requests[role]
        key = self.headers["x-api-key"] or self.headers["authorization"].removeprefix("Bearer ")
        if probe := PROBE in str(request):
            script = [Turn(text="OK")]
        else:
            seen.append(request | {"path": self.path, "key": key})
            script = self.server.scripts[role]
        step = script.pop(0) if script else Raw(400, '{"error": {"message": "script ended"}}')
        if step is SILENCE:
            self.server.closing.wait(5)
            return
        if isinstance(step, Turn):
            api = self.path.rpartition("/")[2]
            shape = {"messages": _anthropic, "completions": _openai, "responses": _responses}[api]
            if "\n" in request.get("stop", []):
                step = replace(step, text=step.text.partition("\n")[0])
            stop = step.stop or ("calls" if step.calls else "text")
            stops = STOPS.get(stop, [stop] * 3)
            body = shape(step, stops, f"call_{len(seen)}")
            if self.server.read:
                counts = self.server.read(lengths(request)), tokens([step.text, step.calls])
                body["usage"] = _usage(api, *counts)
                if not probe:
                    self.server.usage.append(counts)
            step = Raw(200, json.dumps(body))
        self.send_response(step.status)
        self.send_header("content-type", step.content_type)
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(step.body.encode())

    def log_message(self, *_):
        pass


def _usage(api, read, written):
    """Most of a prompt is cached. Anthropic counts that part apart, and OpenAI with the rest."""
    cached = {"cached_tokens": read - 2}
    return {
        "messages": {
            "input_tokens": 2,
            "cache_creation_input_tokens": read // 3,
            "cache_read_input_tokens": read - read // 3 - 2,
            "output_tokens": written,
        },
        "completions": {
            "prompt_tokens": read,
            "prompt_tokens_details": cached,
            "completion_tokens": written,
        },
        "responses": {
            "input_tokens": read,
            "input_tokens_details": cached,
            "output_tokens": written,
        },
    }[api]


def _anthropic(turn, stops, prefix):
    content = [{"type": "text", "text": turn.text}] if turn.text else []
    content += [
        {"type": "tool_use", "id": f"{prefix}_{i}", "name": name, "input": arguments}
        for i, (name, arguments) in enumerate(turn.calls)
    ]
    return {"type": "message", "role": "assistant", "content": content, "stop_reason": stops[0]}


def _openai(turn, stops, prefix):
    calls = [
        {
            "id": f"{prefix}_{i}",
            "type": "function",
            "function": {
                "name": name,
                "arguments": one if isinstance(one, str) else json.dumps(one),
            },
        }
        for i, (name, one) in enumerate(turn.calls)
    ]
    message = {"role": "assistant", "content": turn.text or None, "tool_calls": calls or None}
    return {
        "choices": [{"index": 0, "message": turn.message or message, "finish_reason": stops[1]}]
    }


def _responses(turn, stops, prefix):
    items = [{"type": "reasoning", "id": prefix, "summary": [], "encrypted_content": "sealed"}]
    if turn.text:
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        items.append({"type": "message", "role": "assistant", "content": content})
    calls = _openai(turn, stops, prefix)["choices"][0]["message"]["tool_calls"] or []
    items += [{"type": "function_call", "call_id": one["id"], **one["function"]} for one in calls]
    details = stops[2] and {"reason": stops[2]}
    status = "incomplete" if details else "completed"
    return {"status": status, "incomplete_details": details, "error": None, "output": items}

"""A server on loopback that speaks both APIs and gives the replies that a test has scripted."""

import json
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

STOPS = {  # Anthropic's word, then OpenAI's
    "text": ("end_turn", "stop"),
    "calls": ("tool_use", "tool_calls"),
    "truncated": ("max_tokens", "length"),
    "refused": ("refusal", "content_filter"),
}


@dataclass
class Turn:
    calls: list = field(default_factory=list)  # of (name, arguments)
    text: str = ""
    stop: str = ""


@dataclass
class Raw:
    status: int
    body: str = '{"error": {"type": "error", "message": "scripted"}}'
    content_type: str = "application/json"


SILENCE = object()


class ScriptedServer(ThreadingHTTPServer):
    """Requests with tools are the judge's, and the others the forecaster's."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.scripts = {"judge": [], "forecaster": []}
        self.requests = {"judge": [], "forecaster": []}
        self.closing = Event()
        Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        role = "judge" if "tools" in request else "forecaster"
        seen = self.server.requests[role]
        key = self.headers["x-api-key"] or self.headers["authorization"].removeprefix("Bearer ")
        seen.append(request | {"path": self.path, "key": key})
        script = self.server.scripts[role]
        step = script.pop(0) if script else Raw(400, '{"error": {"message": "script ended"}}')
        if step is SILENCE:
            self.server.closing.wait(5)
            return
        if isinstance(step, Turn):
            shape = _anthropic if self.path.endswith("/messages") else _openai
            stops = STOPS[step.stop or ("calls" if step.calls else "text")]
            step = Raw(200, json.dumps(shape(step, stops, f"call_{len(seen)}")))
        self.send_response(step.status)
        self.send_header("content-type", step.content_type)
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(step.body.encode())

    def log_message(self, *_):
        pass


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
    return {"choices": [{"index": 0, "message": message, "finish_reason": stops[1]}]}

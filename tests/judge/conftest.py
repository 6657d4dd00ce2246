import os
import socket

import pytest

from qpwm.xq import judge_memo
from tests.judge.scripted_case import KEYS, MEMO, forecaster_turns, judge_turns
from tests.judge.scripted_server import ScriptedServer


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """No real key, address or proxy is inherited, and no other host can even be looked up."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "QPWM_FORECASTER")) or "proxy" in name.lower():
            monkeypatch.delenv(name)
    for provider, key in KEYS.items():
        monkeypatch.setenv(f"{provider.upper()}_API_KEY", key)

    def loopback_only(host, *more, look_up=socket.getaddrinfo, **named):
        if host != "127.0.0.1":
            pytest.fail(f"A test tried to reach {host}.")
        return look_up(host, *more, **named)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)


@pytest.fixture
def server():
    server = ScriptedServer()
    server.scripts = {"judge": judge_turns(), "forecaster": forecaster_turns()}
    yield server
    server.close()


@pytest.fixture
def log(tmp_path):
    return tmp_path / "case.jsonl"


@pytest.fixture
def run(server, log):
    def run(provider, memo=MEMO, **options):
        return judge_memo(memo, log, model=f"{provider}:scripted", base_url=server.url, **options)

    return run

"""Where real servers differ from one another."""

import json
from contextlib import closing
from itertools import pairwise

import pytest

from qpwm import QpwmError
from qpwm.xq import judge_memo, replay_log
from qpwm.xq.judge import apis, tools
from qpwm.xq.judge.endpoint import Endpoint, Limits
from tests.judge.scripted_case import KEYS, MEMO, SCORES, scores
from tests.judge.scripted_server import Raw, Turn

every = pytest.mark.parametrize("provider", ["anthropic", "openai", "openai-responses"])


def refusal(message):
    return Raw(400, json.dumps({"error": {"message": message}}))


def test_lengths_are_checked_here_and_not_sent():
    assert "maxLength" not in json.dumps(tools.schemas())
    with pytest.raises(QpwmError, match="at most 2000"):
        tools.parse_call("not_stated", {"part": "bridge", "reason": "x" * 2001})


@pytest.mark.parametrize(
    ("model", "url", "api"),
    [
        ("openai:m", None, apis.Responses),
        ("openai:m", "http://127.0.0.1:1/v1", apis.ChatCompletions),
        ("openai-chat:m", None, apis.ChatCompletions),
        ("local:m", None, apis.ChatCompletions),
    ],
)
def test_only_openai_itself_gets_responses_unasked(model, url, api):
    with closing(Endpoint(model, url, Limits(1))) as endpoint:  # which sends nothing yet
        assert type(endpoint.api) is api


def test_responses_carry_their_reasoning_and_are_not_stored(run, server, log):
    assert scores(run("openai-responses")) == scores(replay_log(log)) == SCORES
    second = server.requests["judge"][1]
    assert (second["path"], second["store"]) == ("/responses", False)
    assert {one["strict"] for one in second["tools"]} == {False}
    _, reasoning, *rest = second["input"]
    assert reasoning["encrypted_content"] == "sealed"
    asked, answered = (
        [one["call_id"] for one in rest if one["type"] == kind]
        for kind in ("function_call", "function_call_output")
    )
    assert asked == answered != []


def test_a_model_that_needs_responses_is_told_so(run, server):
    server.scripts["judge"] = [refusal("No tools here. Please use /v1/responses instead.")]
    with pytest.raises(QpwmError, match="openai-responses:NAME"):
        run("openai")


@every
@pytest.mark.parametrize("stop", ["error", "abort", "model_length"])
def test_a_price_from_a_reply_that_broke_off_is_not_scored(provider, stop, run, server):
    server.scripts["forecaster"][0] = Turn(text="PRICE: 1", stop=stop)
    with pytest.raises(QpwmError, match=f"stopped early, with '{stop}'"):
        run(provider)


@every
def test_the_limit_on_tokens_is_an_option(provider, run, server):
    server.scripts["forecaster"][1] = Turn(text="PRICE: 8", stop="truncated")
    with pytest.raises(QpwmError, match=r"cut off at 500 tokens.*--max-tokens"):
        run(provider, max_tokens=500)
    name = "max_output_tokens" if "responses" in provider else "max_tokens"
    assert {one[name] for sent in server.requests.values() for one in sent} == {500}


@every
def test_a_models_own_cap_names_the_option(provider, run, server):
    server.scripts["judge"] = [refusal("max_tokens is too large: at most 4096")]
    with pytest.raises(QpwmError, match=r"4096.*up to 8,192 tokens.*--max-tokens"):
        run(provider)


def test_the_newer_name_for_the_limit_is_used_once_it_is_asked_for(run, server):
    server.scripts["judge"].insert(0, refusal("Use 'max_completion_tokens' instead."))
    assert scores(run("openai")) == SCORES
    sent = [[key for key in one if key.startswith("max_")] for one in server.requests["judge"]]
    assert sent == [["max_tokens"]] + [["max_completion_tokens"]] * 4


def test_blank_text_is_not_sent_back(run, server):
    server.scripts["judge"][0].text = "\n\n"
    assert scores(run("anthropic")) == SCORES
    echo = server.requests["judge"][1]["messages"][1]["content"]
    assert {block["type"] for block in echo} == {"tool_use"}


def test_a_price_is_read_from_chunks_and_not_from_their_reasoning(run, server):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "PRICE: 1"}]}
    content = [{"type": "text", "text": "So:\nPRICE: 86.63"}, thought]
    server.scripts["forecaster"][0] = Turn(message={"role": "assistant", "content": content})
    assert scores(run("openai")) == SCORES


@every
@pytest.mark.parametrize("text", ["", " \n"])
def test_turns_alternate_after_an_empty_reply(provider, text, run, server):
    server.scripts["judge"].insert(1, Turn(text=text))
    server.scripts["forecaster"].insert(0, Turn(text=text))
    assert scores(run(provider)) == SCORES
    for request in (server.requests["judge"][-1], server.requests["forecaster"][1]):
        turns = request.get("messages") or request["input"]
        before = {a.get("role") for a, b in pairwise(turns) if b.get("role") == "user"}
        assert before - {"system"} == {"assistant"}


def test_a_local_model_gets_no_key_and_no_proxy_gets_its_memo(run, server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url)  # which would then see whole URLs
    assert scores(run("local", guided=False, forecaster_base_url=server.url + "/b")) == SCORES
    sent = {(one["path"], one["key"]) for role in server.requests.values() for one in role}
    assert sent == {("/chat/completions", "none"), ("/b/chat/completions", "none")}


def test_openais_two_apis_share_a_server(run, server):
    assert scores(run("openai-responses", forecaster="openai-chat:author")) == SCORES
    assert {one["key"] for one in server.requests["forecaster"]} == {KEYS["openai"]}


@pytest.mark.parametrize(
    ("options", "message"), [({"max_tokens": 0}, "above 0"), ({"guided": True}, "can be guided")]
)
def test_bad_options_stop_before_the_log(options, message, server, log):
    with pytest.raises(QpwmError, match=message):
        judge_memo(MEMO, log, model="anthropic:m", base_url=server.url, **options)
    assert not log.exists()

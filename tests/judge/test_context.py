"""A case has a score only if the server read the whole of every prompt."""

from contextlib import closing
from functools import partial

import pytest

from qpwm import QpwmError
from qpwm.xq import replay_log
from qpwm.xq.judge.audit import Stopped
from qpwm.xq.judge.context import Prompt, Reader
from qpwm.xq.judge.endpoint import Endpoint, Limits
from qpwm.xq.judge.prompts import fenced
from tests.judge.scripted_case import MEMO, SCORES, forecaster_turns, judge_turns, scores
from tests.judge.scripted_context import CUTS, lengths, oldest_messages, to_fit, tokens
from tests.judge.scripted_server import Turn
from tests.running import in_full

PROVIDERS = "anthropic", "openai", "openai-responses"
every = pytest.mark.parametrize("provider", PROVIDERS)
each_cut = pytest.mark.parametrize("cut", CUTS)
CUT = "tokens where at least .* were due.*longer context.*no score"
APPENDICES = {  # from a token for each character to one for thousands
    "English": " Nothing else matters here." * 300,
    "Chinese": "水泵的需求取决于市政预算。" * 150,
    "blank": " " * 50_000,
}


@pytest.fixture
def memo(tmp_path):
    def memo(appendix):
        (path := tmp_path / "memo.md").write_bytes(MEMO.read_bytes() + appendix.encode())
        return path

    return memo


def assert_no_score(run, log, message=CUT):
    with pytest.raises(QpwmError, match=message):
        run()
    with pytest.raises(QpwmError, match="unfinished, and has no score"):
        replay_log(log)


def rehearsed(run, server, log):
    """Each prompt's length in a whole case, and then its reply's. The case can be run again."""
    assert scores(run()) == SCORES
    usage = server.usage.copy()
    log.unlink()
    server.scripts = {"judge": judge_turns(), "forecaster": forecaster_turns()}
    return usage


@each_cut
@pytest.mark.parametrize("language", ["English", "Chinese"])
def test_a_memo_that_does_not_fit_stops_before_the_first_question(
    cut, language, run, server, log, memo
):
    server.read = partial(cut, context=2_500)
    assert_no_score(partial(run, "local", memo(APPENDICES[language])), log)
    assert server.requests == {"judge": [], "forecaster": []}


@pytest.mark.parametrize(("provider", "language"), [*zip(PROVIDERS, APPENDICES, strict=True)])
def test_a_case_that_just_fits_is_scored_in_any_language(
    provider, language, run, server, log, memo
):
    case = partial(run, provider, memo(APPENDICES[language]))
    needed = max(map(sum, rehearsed(case, server, log)))
    server.read = partial(oldest_messages, context=needed + 100)
    assert scores(case()) == scores(replay_log(log)) == SCORES


@each_cut
@pytest.mark.parametrize("turn", [2, *in_full(1, 3)])
def test_a_conversation_that_outgrows_the_context_has_no_score(cut, turn, run, server, log):
    rehearsed(case := partial(run, "openai"), server, log)
    server.read = partial(cut, context=sum(lengths(server.requests["judge"][turn])) - 1)
    assert_no_score(case, log)


@every
def test_a_context_that_shifts_during_the_last_reply_has_no_score(provider, run, server, log):
    needed = max(map(sum, rehearsed(case := partial(run, provider), server, log)))
    server.read = partial(oldest_messages, context=needed - 1)
    assert_no_score(case, log)


def test_the_forecasters_server_is_checked_too(run, server, log):
    def read(messages):
        return sum(messages) if messages[0] > 1_000 else to_fit(messages, 300)  # it has no tools

    server.read = read
    assert_no_score(partial(run, "openai", forecaster="openai:author"), log, f"author.*{CUT}")


@each_cut
def test_one_long_question_among_short_ones_is_noticed(cut, server):
    """It is cut, although another that fits has more bytes."""
    memo = APPENDICES["English"]
    server.read = partial(cut, context=tokens(memo) + 400)
    server.scripts["forecaster"] = [Turn(text="Yes.")] * 3
    with closing(Endpoint("local:m", server.url, Limits(5))) as endpoint:
        reader = Reader(endpoint, memo)

        def ask(question):
            message = {"role": "user", "content": fenced("memo", memo) + question}
            reader.send(Prompt("Answer.", [message], {}), 100)

        ask("Why?")
        ask(" " * 1_000)
        reader.confirm()
        with pytest.raises(Stopped, match="were due"):
            ask("1" * 400)
            reader.confirm()


def test_reasoning_that_is_left_out_after_a_users_words_is_no_cut(run, server):
    def read(messages):
        return sum(messages) + 5_000 * (len(messages) == first_results)

    first_results = 3 + len(server.scripts["judge"][0].calls)
    server.read = read
    server.scripts["judge"].insert(1, Turn(text="Let me think."))
    assert scores(run("openai")) == SCORES


@every
def test_a_server_that_counts_nothing_gives_no_score(provider, run, server, log):
    server.read = None
    assert_no_score(partial(run, provider), log, "does not report how many tokens it read")


@pytest.mark.parametrize(
    ("model", "url", "may_cut"),
    [
        ("anthropic:m", None, False),
        ("openai:m", None, False),
        ("anthropic:m", "http://127.0.0.1:1", True),
        ("openai-responses:m", "http://127.0.0.1:1/v1", True),
        ("local:m", None, True),
    ],
)
def test_only_the_two_services_that_refuse_a_long_prompt_are_trusted(model, url, may_cut):
    with closing(Endpoint(model, url, Limits(1))) as endpoint:  # which sends nothing yet
        assert endpoint.may_cut == may_cut

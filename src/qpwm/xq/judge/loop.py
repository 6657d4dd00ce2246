"""Judge a memo live: the judge's turns, and the forecaster's answers to its interventions."""

from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from os import PathLike
from pathlib import Path

from qpwm.errors import QpwmError
from qpwm.xq.judge import prompts, tools
from qpwm.xq.judge.apis import ChatCompletions
from qpwm.xq.judge.audit import Audit, Stopped
from qpwm.xq.judge.chat import Chat
from qpwm.xq.judge.context import Reader
from qpwm.xq.judge.endpoint import Limits, endpoints, redacted
from qpwm.xq.judge.forecasts import read_price
from qpwm.xq.judge.guided import Guide
from qpwm.xq.judge.log import Log, new_log
from qpwm.xq.memo.static import MemoReport

MAX_TURNS = 100  # a judge that makes one call a turn needs about 45 for three scenarios
MAX_IDLE_TURNS = 5  # in a row, with no call accepted
MAX_MEMO = 200_000  # characters
_ADVICE = "Try another model, or --guided if it is a small one at a Chat Completions server."


def judge_memo(
    memo: str | PathLike[str],
    log: str | PathLike[str],
    *,
    model: str,
    base_url: str | None = None,
    forecaster: str | None = None,
    forecaster_base_url: str | None = None,
    timeout: float = 600.0,
    max_tokens: int | None = None,
    guided: bool | None = None,
) -> MemoReport:
    """Score the prose in the file `memo`, and record the case in the new file `log`.

    `model` and `forecaster` are "anthropic:NAME", "openai:NAME" or "local:NAME". The forecaster
    should be the model that wrote the memo; it defaults to the judge's. `timeout`, in seconds, and
    `max_tokens` bound each reply. A `guided` judge, as a local one is by default, is led through
    the audit step by step.

    Raises:
        QpwmError: The case stopped, at a refusal, a prompt that the server cut or did not count,
            a reply that is cut off or ends in an unknown way, a fault that four retries do not
            clear, five turns or tries with nothing valid, or 100 turns in all.
    """
    text = redacted(_read_prose(Path(memo)))
    limits = Limits(timeout, max_tokens)
    judge, author = endpoints(model, base_url, forecaster or model, forecaster_base_url, limits)
    guided = judge.local if guided is None else guided
    if guided and not isinstance(judge.api, ChatCompletions):
        raise QpwmError("Only a judge named local:NAME or openai-chat:NAME can be guided.")
    system = prompts.GUIDED if guided else prompts.JUDGE
    brief = guided and author.local
    header = {
        "case": Path(memo).name,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "judge": {"model": judge.model, "host": judge.host, "prompt": system},
        "forecaster": {
            "model": author.model,
            "host": author.host,
            "prompt": prompts.FORECASTER + (prompts.PRICE_ALONE if brief else ""),
        },
        "memo": text,
    }
    judging, forecasting = Reader(judge, text), Reader(author, text)

    def confirm() -> None:
        """Stop the case unless both models' servers had room for all that they were sent."""
        forecasting.confirm()
        judging.confirm()

    with closing(judge), closing(author), new_log(Path(log), **header) as record:
        audit = Audit(text, partial(_ask_forecaster, forecasting, record, text, brief), confirm)
        new_chat = partial(Chat, "judge", judging, record, system)
        try:
            if guided:
                return Guide(new_chat, audit, record, text).run()
            return _converse(new_chat(), audit, record, text)
        except Stopped as error:
            reason = str(error)
        record.write("stopped", reason=reason)
    raise QpwmError(f"{reason} The case has no score; its calls so far are in {log}.")


def _converse(chat: Chat, audit: Audit, log: Log, memo: str) -> MemoReport:
    """Let the judge call tools turn by turn until it finishes the audit, and return the report."""
    chat.say(prompts.fenced("memo", memo))
    schemas, idle = tools.schemas(), 0
    for _ in range(MAX_TURNS):
        results = []
        for call in chat.reply(schemas).calls:
            result = audit.call(call.name, call.arguments)
            log.write("call", name=call.name, arguments=call.arguments, result=result)
            if audit.report:
                return audit.report
            results.append((call, result))
        if results:
            chat.history += chat.reader.endpoint.api.results(results)
        else:
            chat.say(prompts.USE_TOOLS)
        idle = idle + 1 if all("error" in result for _, result in results) else 0
        if idle == MAX_IDLE_TURNS:
            raise Stopped(f"The judge made no valid call in {idle} turns. {_ADVICE}")
    raise Stopped(f"The judge did not finish in {MAX_TURNS} turns. {_ADVICE}")


def _ask_forecaster(
    author: Reader, log: Log, memo: str, brief: bool, scenario: str, change: str
) -> str:
    """Ask the forecaster for a scenario's price after a change, and return its answer.

    A `brief` answer is one line, since a small model that goes on buries its price or never ends.
    An answer with no price is asked for once more, and at any length if it began with reasons. Each
    question starts a new conversation, so that one answer cannot anchor the next.
    """
    log.write("question", scenario=scenario, change=change)
    chat = Chat("forecaster", author, log, prompts.FORECASTER)
    chat.say(prompts.question(memo, scenario, change) + (prompts.PRICE_ALONE if brief else ""))
    if read_price(answer := chat.reply({}, one_line=brief).text):
        return answer
    chat.say(prompts.GIVE_PRICE)
    return chat.reply({}, one_line=brief and "PRICE:" in answer.upper()).text


def _read_prose(path: Path) -> str:
    """Read a memo's text, and refuse a file that is empty, too long or not text."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise QpwmError(f"{path} cannot be read as UTF-8 text ({error}).") from None
    if not text.strip() or "\0" in text or len(text) > MAX_MEMO:
        raise QpwmError(f"{path} must hold a memo as UTF-8 text, of up to {MAX_MEMO:,} characters.")
    return text

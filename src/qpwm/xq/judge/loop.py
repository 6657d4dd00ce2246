"""A live case: the judge's turns, and the forecaster's answers to its interventions."""

from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from qpwm.errors import QpwmError
from qpwm.xq.judge import prompts, tools
from qpwm.xq.judge.apis import Reply, Schemas
from qpwm.xq.judge.audit import Audit, Stopped
from qpwm.xq.judge.endpoint import Endpoint, endpoints, redacted
from qpwm.xq.judge.forecasts import read_price
from qpwm.xq.judge.log import Log, new_log
from qpwm.xq.static import MemoReport

MAX_TURNS = 100  # a judge that makes one call a turn needs about 45 for three scenarios
MAX_IDLE_TURNS = 5  # in a row, with no call accepted
MAX_MEMO = 200_000  # characters
TOKEN_LIMITS = 8_192, 32_768  # a truncated reply is dropped, and asked for again with more room


def judge_memo(
    memo: str | PathLike[str],
    log: str | PathLike[str],
    *,
    model: str,
    base_url: str | None = None,
    forecaster: str | None = None,
    forecaster_base_url: str | None = None,
    timeout: float = 600.0,
) -> MemoReport:
    """Score the prose in the file `memo`, and record the case in the new file `log`.

    `model` and `forecaster` are "anthropic:NAME" or "openai:NAME". The forecaster should be the
    model that wrote the memo; it defaults to the judge's. `timeout` is in seconds per request.
    """
    text = redacted(_read(Path(memo)))
    judge, author = endpoints(model, base_url, forecaster or model, forecaster_base_url, timeout)
    header = {
        "case": Path(memo).name,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "judge": {"model": judge.model, "host": judge.host, "prompt": prompts.JUDGE},
        "forecaster": {"model": author.model, "host": author.host, "prompt": prompts.FORECASTER},
        "memo": text,
    }
    with closing(judge), closing(author), new_log(Path(log), **header) as record:
        audit = Audit(text, partial(_forecast, author, record, text))
        try:
            return _converse(_Chat("judge", judge, record, prompts.JUDGE), audit, record, text)
        except Stopped as error:
            reason = str(error)
        record.write("stopped", reason=reason)
    raise QpwmError(f"{reason} The case has no score; its calls so far are in {log}.")


class _Chat:
    def __init__(self, role: str, endpoint: Endpoint, log: Log, system: str) -> None:
        self.role, self.endpoint, self.log, self.system = role, endpoint, log, system
        self.history: list[Any] = []

    def say(self, text: str) -> None:
        self.history.append({"role": "user", "content": text})

    def reply(self, schemas: Schemas) -> Reply:
        """Only a complete one: the calls in any other may be cut short, and are never run."""
        for limit in TOKEN_LIMITS:
            reply = self.endpoint.send(self.system, self.history, schemas, limit)
            asked = [call.name for call in reply.calls]
            self.log.write("reply", role=self.role, stop=reply.stop, text=reply.text, calls=asked)
            if reply.outcome == "complete":
                self.history += reply.messages
                return reply
            if reply.outcome == "refused":
                raise Stopped(f"The {self.role} refused to answer. Try another model.")
            if reply.outcome == "failed":
                raise Stopped(f"The {self.role} stopped early, with {reply.stop!r}.")
        raise Stopped(f"The {self.role}'s reply was cut off even at {limit:,} tokens.")


def _converse(chat: _Chat, audit: Audit, log: Log, memo: str) -> MemoReport:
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
            chat.history += chat.endpoint.api.results(results)
        else:
            chat.say(prompts.USE_TOOLS)
        idle = idle + 1 if all("error" in result for _, result in results) else 0
        if idle == MAX_IDLE_TURNS:
            raise Stopped(f"The judge made no valid call in {idle} turns. Try another model.")
    raise Stopped(f"The judge did not finish in {MAX_TURNS} turns. Try another model.")


def _forecast(author: Endpoint, log: Log, memo: str, scenario: str, change: str) -> str:
    """Each in a new conversation, so that one answer cannot anchor the next."""
    log.write("question", scenario=scenario, change=change)
    chat = _Chat("forecaster", author, log, prompts.FORECASTER)
    chat.say(prompts.question(memo, scenario, change))
    if read_price(answer := chat.reply({}).text):
        return answer
    chat.say(prompts.GIVE_PRICE)
    return chat.reply({}).text


def _read(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise QpwmError(f"{path} cannot be read as UTF-8 text ({error}).") from None
    if not text.strip() or "\0" in text or len(text) > MAX_MEMO:
        raise QpwmError(f"{path} must hold a memo as UTF-8 text, of up to {MAX_MEMO:,} characters.")
    return text

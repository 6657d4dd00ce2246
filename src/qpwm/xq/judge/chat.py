"""One conversation with a model, logged as it goes."""

from typing import Any

from qpwm.xq.judge.apis import Reply, Schemas
from qpwm.xq.judge.audit import Stopped
from qpwm.xq.judge.context import Prompt, Reader
from qpwm.xq.judge.log import Log


class Chat:
    """One conversation with the judge or the forecaster, whose replies go to the log."""

    def __init__(self, role: str, reader: Reader, log: Log, system: str) -> None:
        self.role, self.reader, self.log, self.system = role, reader, log, system
        self.history: list[Any] = []

    def say(self, text: str) -> None:
        """Add a user's message to the conversation, without sending it yet."""
        self.history.append({"role": "user", "content": text})

    def reply(self, schemas: Schemas, **how: Any) -> Reply:
        """Get the model's next complete reply, offering it these tools, or stop the case.

        A reply that was cut off is asked for again with more room. Its calls are never run.
        """
        for limit in self.reader.endpoint.token_limits:
            reply = self.reader.send(Prompt(self.system, [*self.history], schemas), limit, **how)
            asked = [call.name for call in reply.calls]
            self.log.write("reply", role=self.role, stop=reply.stop, text=reply.text, calls=asked)
            if reply.outcome == "complete":
                self.history += reply.messages
                return reply
            if reply.outcome == "refused":
                raise Stopped(f"The {self.role} refused to answer. Try another model.")
            if reply.outcome == "failed":
                raise Stopped(f"The {self.role} stopped early, with {reply.stop!r}.")
        raise Stopped(
            f"The {self.role}'s reply was cut off at {limit:,} tokens, or by its context. "
            "Raise --max-tokens, or try another model."
        )

"""A model at an address: its official client, its key, and what its failures mean."""

import os
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from qpwm.errors import QpwmError
from qpwm.xq.judge.apis import APIS, Call, ErrorBody, Reply, Request, Schemas
from qpwm.xq.judge.audit import Stopped

FORECASTER_KEY = "QPWM_FORECASTER_API_KEY"
RETRIES = 4  # by the client itself, which backs off and obeys Retry-After
_SHORTEST_SECRET = 8  # a local server's placeholder, like "x", would be struck out of every word


class Endpoint:
    def __init__(self, model: str, base_url: str | None, timeout: float, key: str = "") -> None:
        """`key` names the variable that holds the key, if that is not the provider's usual one."""
        provider, _, self._name = model.partition(":")
        if provider not in APIS or not self._name:
            raise QpwmError(f"Name a model as anthropic:NAME or openai:NAME, not '{model}'.")
        if not 0 < timeout < float("inf"):
            raise QpwmError(f"The timeout must be a number of seconds above 0, not {timeout}.")
        self.model, self.api, self._timeout = model, APIS[provider], timeout
        self._variable = key or self.api.key_variable
        self._library = _library(provider)
        client = getattr(self._library, type(self.api).__name__)
        self._client = client(
            api_key=_key(self._variable), base_url=_checked(base_url), max_retries=RETRIES
        )
        self.host: str = self._client.base_url.host  # the rest of an address can hold a password

    def close(self) -> None:
        self._client.close()

    def send(self, system: str, history: list[Any], tools: Schemas, limit: int) -> Reply:
        request = Request(self._name, system, history, tools, limit, self._timeout)
        try:
            reply = self.api.send(self._client, request)
        except self._library.APIError as error:
            fault = self._explained(error)
        except ErrorBody as error:
            fault = f"answered with an error: {redacted(str(error))[:500]!r}"
        except (AttributeError, LookupError, TypeError, ValueError):
            # The clients pass on whatever came with status 200, a web page included.
            fault = "sent something that is not a reply of this API. Check the base URL."
        else:
            calls = [Call(*redacted(list(call))) for call in reply.calls]
            return reply._replace(stop=redacted(reply.stop), text=redacted(reply.text), calls=calls)
        # Out here, the client's error and the key in its request are not chained to this one.
        raise Stopped(f"{self.model} at {self.host} {fault}")

    def _explained(self, error: Any) -> str:
        tries = f"in {RETRIES + 1} tries"
        if isinstance(error, self._library.APITimeoutError):
            return f"did not answer within {self._timeout:g} s, {tries}. Raise the timeout."
        if not isinstance(error, self._library.APIStatusError):
            return f"could not be reached {tries}. Check the base URL and the network."
        if error.status_code in (401, 403):  # these quote parts of the key, which cannot be matched
            return f"denied access (status {error.status_code}). Check {self._variable}."
        if error.status_code == 429:
            return f"was over its rate limit or quota {tries}. Try again later."
        return f"answered with status {error.status_code}: {redacted(error.message)[:500]!r}"


def endpoints(
    judge: str, base_url: str | None, forecaster: str, forecaster_url: str | None, timeout: float
) -> tuple[Endpoint, Endpoint]:
    """One provider means one server, unless there is a second URL. That gets its own key."""
    same_api = judge.partition(":")[0] == forecaster.partition(":")[0]
    elsewhere = same_api and forecaster_url not in (None, base_url)
    key = FORECASTER_KEY if forecaster_url and (elsewhere or os.environ.get(FORECASTER_KEY)) else ""
    url = forecaster_url or (base_url if same_api else None)
    return Endpoint(judge, base_url, timeout), Endpoint(forecaster, url, timeout, key)


def redacted(value: Any) -> Any:
    """Any JSON value, without the keys."""
    if isinstance(value, dict):
        return {redacted(name): redacted(item) for name, item in value.items()}
    if isinstance(value, list):
        return [redacted(item) for item in value]
    if isinstance(value, str):
        for variable in (FORECASTER_KEY, *(api.key_variable for api in APIS.values())):
            if len(key := os.environ.get(variable, "").strip()) >= _SHORTEST_SECRET:
                value = value.replace(key, "[key]")
    return value


def _library(provider: str) -> Any:
    try:
        return import_module(provider)
    except ImportError:
        raise QpwmError(
            f"The judge needs the {provider} package, from the extra qpwm[judge]. "
            "In the checkout: pip install '.[judge]'"
        ) from None


def _key(variable: str) -> str:
    if not (key := os.environ.get(variable, "").strip()):
        raise QpwmError(f"Set {variable}. For a server that needs no key, any text will do.")
    if not (key.isascii() and key.isprintable()):
        raise QpwmError(f"{variable} has characters that no key has. Copy it again.")
    return key


def _checked(url: str | None) -> str | None:
    try:
        parts = urlsplit(url or "")
        if url is None or (
            parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        ):
            return url
    except ValueError:
        pass
    raise QpwmError("A base URL must look like https://host/path or http://host:port/path.")

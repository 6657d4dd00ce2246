"""Reach a model at an address, through its official client, and say what its failures mean."""

import os
import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from qpwm.errors import QpwmError
from qpwm.xq.judge import apis
from qpwm.xq.judge.apis import Call, ErrorBody, Reply, Request, Schemas
from qpwm.xq.judge.audit import Stopped

FORECASTER_KEY = "QPWM_FORECASTER_API_KEY"
LOCAL_URL = "http://127.0.0.1:8080/v1"
LOCAL_TEMPERATURE = 0.2  # Ollama takes 1 if none is sent, at which a small model miscopies
RETRIES = 4  # by the client itself, which backs off and obeys Retry-After
TOKEN_LIMITS = 8_192, 32_768  # a truncated reply is dropped, and asked for again with more room
_SHORTEST_SECRET = 8  # a local server's placeholder, like "x", would be struck out of every word


class Provider(NamedTuple):
    """How to reach the models whose names have one prefix, such as `anthropic:`."""

    client: str  # its class, and in lower case its package
    key_variable: str
    api: Callable[[], apis.Api] | None  # None if it depends on the server


PROVIDERS = {
    "anthropic": Provider("Anthropic", "ANTHROPIC_API_KEY", apis.Anthropic),
    "openai": Provider("OpenAI", "OPENAI_API_KEY", None),
    "openai-chat": Provider("OpenAI", "OPENAI_API_KEY", apis.ChatCompletions),
    "openai-responses": Provider("OpenAI", "OPENAI_API_KEY", apis.Responses),
    "local": Provider("OpenAI", "", partial(apis.ChatCompletions, temperature=LOCAL_TEMPERATURE)),
}


class Limits(NamedTuple):
    """The most time and tokens that one reply may take. With no tokens, TOKEN_LIMITS apply."""

    seconds: float
    tokens: int | None = None


class Endpoint:
    """One model at one server, to which requests are sent."""

    def __init__(self, model: str, base_url: str | None, limits: Limits, key: str = "") -> None:
        """Make the client for a model named as PROVIDER:NAME.

        `key` names the variable that holds the key, if that is not the provider's usual one.
        """
        provider, self._name = _provider_of(model), model.partition(":")[2]
        timeout, tokens = limits
        if not 0 < timeout < float("inf"):
            raise QpwmError(f"The timeout must be a number of seconds above 0, not {timeout}.")
        if tokens is not None and not (isinstance(tokens, int) and tokens > 0):
            raise QpwmError(f"The limit on tokens must be a whole number above 0, not {tokens!r}.")
        self.model, self._timeout = model, timeout
        self.token_limits = (tokens,) if tokens else TOKEN_LIMITS
        self.local = not provider.key_variable
        self._variable = key or provider.key_variable
        self._library = _import_client(provider.client.lower())
        options = {
            "api_key": _read_key(self._variable) if self._variable else "none",
            "base_url": _checked_url((base_url or LOCAL_URL) if self.local else base_url),
        }
        if self.local:  # a proxy would take the memo off the machine
            options["http_client"] = self._library.DefaultHttpxClient(trust_env=False)
        self._client = getattr(self._library, provider.client)(**options, max_retries=RETRIES)
        self.host: str = self._client.base_url.host  # the rest of an address can hold a password
        at_openai = f".{self.host}".endswith(".api.openai.com")
        self.api = (provider.api or (apis.Responses if at_openai else apis.ChatCompletions))()
        # These two services answer a prompt that is too long with an error.
        self.may_cut = not (at_openai or self.host == "api.anthropic.com")

    def close(self) -> None:
        """Close the client's connections."""
        self._client.close()

    def send(
        self, system: str, history: list[Any], tools: Schemas, limit: int, **how: Any
    ) -> Reply:
        """Get one reply of up to `limit` tokens, with API keys struck out, or stop the case."""
        request = Request(self._name, system, history, tools, limit, self._timeout, **how)
        try:
            reply = self.api.send(self._client, request)
        except self._library.APIError as error:
            fault = self._explain(error, limit)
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

    def _explain(self, error: Any, limit: int) -> str:
        """Word a client's error as a cause and a fix, to follow the model's name."""
        tries = f"in {RETRIES + 1} tries"
        if isinstance(error, self._library.APITimeoutError):
            return f"did not answer within {self._timeout:g} s, {tries}. Raise the timeout."
        if not isinstance(error, self._library.APIStatusError):
            also = "that its server has started" if self.local else "the network"
            return f"could not be reached {tries}. Check the base URL and {also}."
        if error.status_code in (401, 403):  # these quote parts of the key, which cannot be matched
            fix = self._variable or "its server: local: sends no key, and openai-chat: does"
            return f"denied access (status {error.status_code}). Check {fix}."
        if error.status_code == 429:
            return f"was over its rate limit or quota {tries}. Try again later."
        said = f"answered with status {error.status_code}: {redacted(error.message)[:500]!r}."
        if "/v1/responses" in error.message:
            return f"{said} Name it as openai-responses:NAME."
        too_long = re.search("(?i)max_?[a-z_]*tokens|context length", error.message)
        if error.status_code in (400, 422) and too_long:
            return f"{said} It was asked for up to {limit:,} tokens. Lower that with --max-tokens."
        return said


def endpoints(
    judge: str, base_url: str | None, forecaster: str, forecaster_url: str | None, limits: Limits
) -> tuple[Endpoint, Endpoint]:
    """Make the judge's endpoint and the forecaster's.

    With one provider they share a server, unless the forecaster has a URL. That gets a separate
    key.
    """
    keys = _provider_of(judge).key_variable, _provider_of(forecaster).key_variable
    same_api = keys[0] == keys[1]
    elsewhere = same_api and keys[1] and forecaster_url not in (None, base_url)
    has_second_key = forecaster_url and (elsewhere or os.environ.get(FORECASTER_KEY))
    key = FORECASTER_KEY if has_second_key else ""
    url = forecaster_url or (base_url if same_api else None)
    return Endpoint(judge, base_url, limits), Endpoint(forecaster, url, limits, key)


def redacted(value: Any) -> Any:
    """Return a JSON value with every API key from the environment struck out of its text."""
    if isinstance(value, dict):
        return {redacted(name): redacted(item) for name, item in value.items()}
    if isinstance(value, list):
        return [redacted(item) for item in value]
    if isinstance(value, str):
        for variable in (
            FORECASTER_KEY,
            *(provider.key_variable for provider in PROVIDERS.values()),
        ):
            if len(key := os.environ.get(variable, "").strip()) >= _SHORTEST_SECRET:
                value = value.replace(key, "[key]")
    return value


def _provider_of(model: str) -> Provider:
    """Look up the provider of a model that is named as PROVIDER:NAME."""
    provider, _, name = model.partition(":")
    if provider not in PROVIDERS or not name:
        raise QpwmError(
            f"Name a model as anthropic:NAME or openai:NAME, or as local:NAME; not '{model}'."
        )
    return PROVIDERS[provider]


def _import_client(provider: str) -> Any:
    """Import a provider's client package, or say how to install it."""
    try:
        return import_module(provider)
    except ImportError:
        raise QpwmError(
            f"The judge needs the {provider} package, from the extra qpwm[judge]. "
            "In the checkout: pip install '.[judge]'"
        ) from None


def _read_key(variable: str) -> str:
    """Read an API key from an environment variable, and refuse one that is missing or garbled."""
    if not (key := os.environ.get(variable, "").strip()):
        raise QpwmError(
            f"Set {variable}. For a server that needs no key, name the model local:NAME."
        )
    if not (key.isascii() and key.isprintable()):
        raise QpwmError(f"{variable} has characters that no key has. Copy it again.")
    return key


def _checked_url(url: str | None) -> str | None:
    """Return a base URL, or None, unchanged. Refuse one that is not an HTTP address."""
    try:
        parts = urlsplit(url or "")
        if url is None or (
            parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        ):
            return url
    except ValueError:
        pass
    raise QpwmError("A base URL must look like https://host/path or http://host:port/path.")

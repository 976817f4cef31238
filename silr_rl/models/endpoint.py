"""A client for any server that speaks OpenAI's chat completions. A request ends in an answer or in a named failure."""

import asyncio
import json
import os
import random
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from anyio.from_thread import start_blocking_portal
from openai import APIConnectionError, APIStatusError, AsyncOpenAI, DefaultAsyncHttpxClient
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from silr_rl.errors import InputError, Unanswered, brief, first_line, listing, require_positive
from silr_rl.models.sources import Serving, origin_of
from silr_rl.runtime.progress import Progress

T = TypeVar("T")
Choice = dict[str, Any] | Unanswered

MAX_REPLY_BYTES = 16 * 2**20
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 60.0
MAX_FAILURES_IN_A_ROW = 30
_WORTH_RETRYING = (408, 409, 425, 429)
# How Ollama, llama.cpp and others say that what the model wrote is no tool call. That is the model's fault.
_UNPARSED = re.compile(
    r"(error|failed|unable)( to| while)? pars(e|ing) (the )?(tool[ _]?call|input at pos|(model )?output)"
    r"|does not match the expected .{0,40}format|tool_use_failed|xml syntax error|invalid tool call",
    re.IGNORECASE,
)
UNPARSED_CALL = "The server could not parse the model's tool call."
# How OpenAI, vLLM, llama.cpp, SGLang, TGI, Anthropic and Gemini say that a prompt does not fit.
_TOO_LONG = re.compile(
    r"context[ _-](length|size|window|limit)|maximum model length|max_model_len|(prompt|input) is too long"
    r"|`inputs` .{0,60}(must be <=|must have less than)|input token count .{0,30}exceeds",
    re.IGNORECASE,
)

# The client reads the second back from the request, to know how to return the reply.
_FRAMING = ("Content-Length", "X-Stainless-Raw-Response")


class _Outage(Exception):
    """A failed attempt that another may mend. `retry_after` is the server's header of that name."""

    def __init__(self, reason: str, retry_after: str = "") -> None:
        super().__init__(reason)
        self.least_pause = float(retry_after) if retry_after.replace(".", "", 1).isdecimal() else 0.0


class Credentials:
    """A key that the user names goes to the endpoint alone, and OpenAI's variables only to where they belong."""

    def __init__(self, url: str, variable: str | None) -> None:
        self._origin, self._is_openai = origin_of(url), variable is None and _takes_openai_key(url)
        # The name is never repeated, since it may be a key that was pasted in its place.
        source = "OPENAI_API_KEY" if self._is_openai else "the variable that --api-key-env names"
        self.key = os.environ.get("OPENAI_API_KEY" if self._is_openai else variable or "", "").strip()
        if variable is not None and not self.key:
            raise InputError(f"{source} is not set; give the name of an environment variable, and not the key")
        if not (self.key.isascii() and self.key.isprintable()):
            raise InputError(f"{source} holds a character that no key has")
        self.advice = (
            f"check {source}"
            if self._is_openai or variable
            else "no key was sent, so put this server's in an environment variable and name that with --api-key-env"
        )

    async def apply(self, request: Any) -> None:
        """Called before each request, and again after a redirect.

        The client fills headers from several variables, OPENAI_CUSTOM_HEADERS among them. Listing the headers that may
        stay is safer than listing those that must go.
        """
        at_endpoint = origin_of(str(request.url)) == self._origin
        if at_endpoint and self._is_openai:
            return
        kept = {name: request.headers[name] for name in _FRAMING if name in request.headers}
        request.headers.clear()
        request.headers.update({"Host": request.url.netloc.decode(), "User-Agent": "silr-rl", **kept})
        request.headers.update(dict.fromkeys(("Accept", "Content-Type"), "application/json"))
        if at_endpoint and self.key:
            request.headers["Authorization"] = f"Bearer {self.key}"


def _takes_openai_key(url: str) -> bool:
    match origin_of(url):
        case ("https", str(host), 443) if f".{host}".endswith(".api.openai.com"):  # or a region's, as in eu.api.
            return True
        case origin:
            return origin == origin_of(os.environ.get("OPENAI_BASE_URL", ""))


class Endpoint:
    def __init__(self, url: str, serving: Serving) -> None:
        require_positive(concurrency=serving.concurrency)
        if not 0 < serving.timeout <= 86_400 or serving.retries < 0:
            raise InputError("the timeout must be from above 0 to 86400 seconds, and retries at least 0")
        self._serving, self._url = serving, _checked_url(url)
        self._credentials = Credentials(self._url, serving.api_key_env)
        self._failures_in_a_row = 0

    def only_model(self) -> str:
        """The served model's name, if there is no choice."""
        [served] = self._send(lambda client: client.models.with_streaming_response.list, [{}], _model_names)
        if isinstance(served, Unanswered):
            raise ConnectionError(f"{self._url} did not list its models ({served.reason}); if it is up, pass --model")
        if len(served) != 1:
            raise InputError(f"{self._url} serves {len(served)} models, so pass --model: choose from {listing(served)}")
        return served[0]

    def complete(self, requests: Sequence[Mapping[str, Any]], expect_refusals: bool = False) -> list[Choice]:
        """The first choice of each reply, in the order asked. Expected refusals are no sign of a dead server."""
        return self._send(
            lambda client: client.chat.completions.with_streaming_response.create,
            requests,
            _first_choice,
            expect_refusals,
        )

    def _send(
        self,
        method: Callable[[AsyncOpenAI], Callable[..., Any]],
        requests: Sequence[Mapping[str, Any]],
        read: Callable[[Any], T],
        expect_refusals: bool = False,
    ) -> list[T | Unanswered]:
        slots, progress, done = asyncio.Semaphore(self._serving.concurrency), Progress("  request", len(requests)), 0

        async def send_one(send: Callable[[], Any]) -> T | Unanswered:
            nonlocal done
            async with slots:  # held through the pauses too, so that a struggling server gets fewer requests
                result: T | Unanswered = await _retrying(self._serving.retries)(self._attempt, send, read)
            self._count_failure(result, expect_refusals)
            progress.update(done := done + 1)
            return result

        async def send_all() -> list[T | Unanswered]:
            async with self._client() as client, asyncio.TaskGroup() as group:
                tasks = [group.create_task(send_one(partial(method(client), **request))) for request in requests]
            return [task.result() for task in tasks]

        # The portal's loop has its own thread, since a notebook's already runs one. Ctrl-C cancels what is in flight.
        with start_blocking_portal() as portal:
            try:
                return portal.call(send_all)
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None

    def _client(self) -> AsyncOpenAI:
        """Without its own retries, which would give an unparsed call a second chance and miss a broken body."""
        transport = DefaultAsyncHttpxClient(event_hooks={"request": [self._credentials.apply]})
        key = self._credentials.key or "none"  # the client insists on one
        return AsyncOpenAI(base_url=self._url, api_key=key, max_retries=0, timeout=None, http_client=transport)

    async def _attempt(self, send: Callable[[], Any], read: Callable[[Any], T]) -> T | Unanswered:
        try:
            async with asyncio.timeout(self._serving.timeout):
                body = await _download(send)
        except TimeoutError:
            raise _Outage(f"no whole reply within {self._serving.timeout:g} s") from None
        except APIStatusError as error:
            return self._read_error(error, read)
        except Exception as error:  # a connection that breaks inside the body raises the HTTP library's own types
            cause = error.__cause__ if isinstance(error, APIConnectionError) and error.__cause__ else error
            raise _Outage(f"the connection failed: {self._quoted(first_line(cause))}") from None
        try:
            return read(json.loads(body))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise _Outage(f"a malformed reply: {self._quoted(body.decode(errors='replace'))}") from None

    def _read_error(self, error: APIStatusError, read: Callable[[Any], T]) -> T | Unanswered:
        said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        reason = f"HTTP {error.status_code}: {self._quoted(said)}"
        if error.status_code in (401, 403):
            raise InputError(f"{self._url} answered {reason}; {self._credentials.advice}") from None
        if error.status_code == 404:
            raise InputError(f"{self._url} answered {reason}; check --model, and that the URL ends in /v1") from None
        if error.status_code in (400, 413, 422) and _TOO_LONG.search(str(error.body)):
            return Unanswered(reason, too_long=True)
        if _UNPARSED.search(str(error.body)):  # not asked again, which would be a second chance
            with suppress(KeyError):  # unless this was no request for a completion
                return read({"choices": [{"message": {"content": UNPARSED_CALL}}]})
        if error.status_code < 500 and error.status_code not in _WORTH_RETRYING:
            return Unanswered(reason)
        raise _Outage(reason, error.response.headers.get("retry-after", "")) from None

    def _count_failure(self, result: object, expect_refusals: bool) -> None:
        if not isinstance(result, Unanswered) or result.too_long or (expect_refusals and is_refusal(result)):
            self._failures_in_a_row = 0
            return
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            raise ConnectionError(f"{self._url} failed {MAX_FAILURES_IN_A_ROW} requests in a row: {result.reason}")

    def without_key(self, text: str) -> str:
        """A server may echo the key. A short one, as local servers take, is no secret and may be any word."""
        key = self._credentials.key
        return text.replace(key, "[key]") if len(key) >= 8 else text

    def _quoted(self, value: object) -> str:
        return brief(self.without_key(str(value)), 300)


def is_refusal(failure: Unanswered) -> bool:
    return failure.reason.startswith(("HTTP 400", "HTTP 422"))


def _retrying(retries: int) -> AsyncRetrying:
    def pause(state: Any) -> float:
        jitter = random.SystemRandom().uniform(0.75, 1.25)  # tenacity's own would draw from the seeded generator
        wanted: float = max(wait_exponential(FIRST_PAUSE)(state) * jitter, state.outcome.exception().least_pause)
        return min(wanted, LONGEST_PAUSE)

    def give_up(state: Any) -> Unanswered:
        return Unanswered(str(state.outcome.exception()))

    attempts, on_outage = stop_after_attempt(retries + 1), retry_if_exception_type(_Outage)
    return AsyncRetrying(stop=attempts, retry=on_outage, wait=pause, retry_error_callback=give_up)


async def _download(send: Callable[[], Any]) -> bytes:
    body = bytearray()
    async with send() as response:
        async for part in response.iter_bytes():
            body += part
            if len(body) > MAX_REPLY_BYTES:
                raise ConnectionError(f"the reply is larger than {MAX_REPLY_BYTES >> 20} MiB")
    return bytes(body)


def _model_names(body: Any) -> list[str]:
    return [str(model["id"]) for model in body["data"]]


def _first_choice(body: Any) -> dict[str, Any]:
    choice: dict[str, Any] = body["choices"][0]
    if not isinstance(choice["message"], dict) or choice.get("finish_reason") in ("abort", "error"):
        raise ValueError("no message")
    return choice


def _checked_url(url: str) -> str:
    """The URL goes into summaries, so it may hold nothing secret, and is not repeated until that is known."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("the endpoint's URL is malformed; it should look like http://localhost:8000/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError(
            "the endpoint's URL may hold no credentials or query; name a key's variable with --api-key-env"
        )
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1").geturl()

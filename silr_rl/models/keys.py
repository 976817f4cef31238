"""Which server gets which key."""

import os
from typing import Any

from silr_rl.errors import InputError
from silr_rl.models.sources import origin_of

# The client reads the second back from the request, to know how to return the reply.
_FRAMING = ("Content-Length", "X-Stainless-Raw-Response")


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

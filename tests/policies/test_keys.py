"""Which server gets which key. Every key here is made up, and no request leaves this machine."""

import httpx2
import pytest

from silr_rl import InputError, load_policy
from silr_rl.answers import build_pool
from tests.serving import KEY, says, serving
from tests.support import write_lines

SECRETS = {
    "OPENAI_API_KEY": KEY,
    "OPENAI_ADMIN_KEY": "sk-not-a-real-admin-key",
    "OPENAI_ORG_ID": "org-made-up",
    "OPENAI_PROJECT_ID": "proj-made-up",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway: gateway-made-up\nUser-Agent: agent-made-up",
    "THEIR_KEY": "their-made-up-key",
}
OPENAIS = {KEY, "org-made-up", "proj-made-up", "gateway-made-up", "agent-made-up"}
EVAL = ("eval", "--limit", 1, "--max-steps", 1, "--max-proposals", 1, "--retries", 0, "--no-beside-opf", "--policy")


def secrets_in(headers):
    assert headers, "no request arrived"
    return {
        value.removeprefix("Bearer ")
        for each in headers
        for value in each.values()
        if "-made-up" in value or "sk-" in value
    }


@pytest.fixture
def other(server, monkeypatch):
    """A server that OPENAI_BASE_URL does not name. It differs from the one that it does in its port alone."""
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)
    with serving() as other:
        server.behave = other.behave = lambda handler, _: handler.reply(200, says("wind(0)"))
        yield other


def test_openais_variables_go_only_to_the_server_in_its_base_url(server, other, silr, tmp_path):
    questions = write_lines(tmp_path / "q.jsonl", [{"question": "1 + 1?", "answer": "#### 2"}])
    for each in (server, other):
        assert silr(*EVAL, each.url).code == 0
        assert silr("operate", "--ticks", 1, "--policy", each.url).code == 0
    build_pool(questions, tmp_path / "pool.jsonl", [server.url, other.url], samples=1)
    assert (secrets_in(server.headers), secrets_in(other.headers)) == (OPENAIS, set())
    assert not any("Authorization" in headers for headers in other.headers)


def test_a_named_key_goes_alone_and_is_never_written_down(other, silr, tmp_path):
    other.behave = lambda handler, _: handler.reply(200, says(handler.headers["Authorization"]))
    done = silr(*EVAL, other.url, "--api-key-env", "THEIR_KEY", "--out", tmp_path / "out")
    assert (done.code, secrets_in(other.headers)) == (0, {"their-made-up-key"})
    assert "made-up" not in done.out + done.err + "".join(path.read_text() for path in tmp_path.rglob("*.json*"))


@pytest.mark.parametrize("named", [(), ("--api-key-env", "THEIR_KEY")])
def test_a_redirect_to_another_server_carries_nothing(server, other, silr, named):
    server.behave = lambda handler, _: handler.reply(307, "", Location=f"{other.url}/chat/completions")
    assert silr(*EVAL, server.url, *named).code == 0
    assert secrets_in(other.headers) == set()


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("https://api.openai.com/v1", OPENAIS),
        ("HTTPS://EU.API.OpenAI.com:443/v1", OPENAIS),
        ("http://api.openai.com/v1", set()),
        ("https://api.openai.com:8443/v1", set()),
        ("https://api.openai.com.example/v1", set()),
        ("https://other.example/api.openai.com/v1", set()),
    ],
)
def test_openai_itself_is_known_by_scheme_host_and_port(other, monkeypatch, url, sent):
    seen = []

    async def answer(_, request):
        seen.append(request.headers)
        return httpx2.Response(200, json={"data": [{"id": "mine"}]})

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", answer)
    load_policy(other.url)
    assert (len(seen), other.headers) == (1, []), "the mock must take every request before another host is named"
    seen.clear()
    load_policy(url)
    assert secrets_in(seen) == sent


def test_a_key_that_is_missing_or_ambiguous_is_explained(server, other, silr, tmp_path):
    pasted = silr(*EVAL, other.url, "--api-key-env", KEY)
    assert (pasted.code, "is not set" in pasted.err, KEY in pasted.err) == (2, True, False)
    other.behave = lambda handler, _: handler.reply(401, "who are you?")
    assert "no key was sent" in silr(*EVAL, other.url).err
    questions = write_lines(tmp_path / "q.jsonl", [{"question": "1 + 1?", "answer": "#### 2"}])
    with pytest.raises(InputError, match="one server's key to another"):
        build_pool(questions, tmp_path / "pool.jsonl", [server.url, other.url], api_key_env="THEIR_KEY")

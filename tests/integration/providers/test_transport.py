"""Proxies, private certificate authorities, and the unusual responses of real servers."""

import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

import doxa


def build_completion(content="B", **choice):
    return {
        "model": "test",
        "choices": [{"message": {"content": content}, "finish_reason": "stop"} | choice],
        "usage": {"prompt_tokens": 10, "completion_tokens": 1},
    }


@contextmanager
def serve_responses(*bodies, certificate=None, server_name="test"):
    """Respond with each of `bodies` in turn, and then repeat the last."""
    pending_bodies, paths = list(bodies), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            paths.append(self.path)
            body = pending_bodies.pop(0) if len(pending_bodies) > 1 else pending_bodies[0]
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(200)
            self.send_header("content-length", str(len(content)))
            self.send_header("via", server_name)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http{'s' if certificate else ''}://127.0.0.1:{server.server_port}", paths
        server.shutdown()


@pytest.fixture
def request_sample(study):
    return lambda url, **options: doxa.run(
        study(name="local/test", base_url=url, questions=1, samples=1), **options
    )


def test_calls_use_the_proxy_variables_except_to_loopback(request_sample, monkeypatch):
    with (
        serve_responses(build_completion()) as (proxy_url, proxied_paths),
        serve_responses(build_completion()) as (direct_url, _),
    ):
        for name in ("HTTP_PROXY", "http_proxy"):
            monkeypatch.setenv(name, proxy_url)
        assert request_sample("http://provider.invalid/v1").samples.answer == 1
        assert request_sample(direct_url).samples.answer == 1
    assert proxied_paths == ["http://provider.invalid/v1/chat/completions"]


def test_a_private_certificate_authority_is_trusted_only_with_ssl_cert_file(
    request_sample, monkeypatch, tmp_path
):
    authority = trustme.CA()
    with serve_responses(build_completion(), certificate=authority.issue_cert("127.0.0.1")) as (
        url,
        _,
    ):
        assert "certificate" in request_sample(url).run.reason
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert request_sample(url).samples.answer == 1


def test_a_non_ascii_header_does_not_lose_the_response(request_sample):
    with serve_responses(build_completion(), server_name="Zürich gateway") as (url, paths):
        assert request_sample(url).samples.answer == len(paths) == 1


def test_any_reply_is_stored_verbatim(on_both_databases, inspector, request_sample):
    text = "B\x00 \ud83d 日本語 \\N\t\r\n"
    with serve_responses(build_completion(text) | {"model": "te\x00st\ud800"}) as (url, _):
        assert request_sample(url).run.status == "complete"
    assert (
        bytes(inspector.fetch_value("SELECT reply FROM sample")).decode(errors="surrogatepass")
        == text
    )


@pytest.mark.parametrize(
    "invalid_body",
    [
        b"",
        b"null",
        b"[" * 100_000,
        {"choices": []},
        {"choices": [None]},
        build_completion(content=7),
        build_completion("A", finish_reason="error"),
        {"error": {"code": 502, "message": "Upstream failed."}},
    ],
    ids=lambda body: str(body)[:30],
)
def test_http_200_without_a_completion_is_never_a_sample(request_sample, invalid_body):
    with serve_responses(invalid_body, build_completion("B")) as (url, paths):
        result = request_sample(url)
    assert (list(result.questions[0].shares), len(paths)) == ([0, 1, 0, 0], 2)


@pytest.mark.parametrize(
    ("choice", "outcome"),
    [
        ({"message": {"content": None, "refusal": "No."}}, "refusal"),
        ({"message": {"content": None}, "finish_reason": "content_filter"}, "refusal"),
        ({"message": {"content": None}, "finish_reason": "length"}, "truncated"),
        ({"message": {"content": [{"type": "text", "text": "B"}]}}, "answer"),
    ],
)
def test_the_providers_signals_decide_the_outcome(request_sample, choice, outcome):
    with serve_responses(build_completion(**choice)) as (url, _):
        assert getattr(request_sample(url).samples, outcome) == 1


@pytest.mark.parametrize("key", ["sk-1234", "abc/def/0123456789abcdef"])
def test_a_key_that_a_reply_echoes_is_not_stored_however_it_is_escaped(
    inspector, study, monkeypatch, key
):
    body = json.dumps(build_completion(f"B. Key: {key}") | {"model": key})
    body = body.replace("/", "\\/").replace("sk-", "\\u0073k-")
    with serve_responses(body.encode()) as (url, _):
        monkeypatch.setenv("MY_HOST_BASE_URL", url)
        monkeypatch.setenv("MY_HOST_API_KEY", key)
        doxa.run(study(name="my-host/test", questions=1, samples=1))
    assert inspector.fetch_value("SELECT reply FROM sample") == b"B. Key: [secret]"
    assert inspector.fetch_value("SELECT model FROM call") == "[secret]"


def test_a_placeholder_key_is_left_in_replies(inspector, study, monkeypatch):
    with serve_responses(build_completion("none of these")) as (url, _):
        monkeypatch.setenv("MY_HOST_BASE_URL", url)
        monkeypatch.setenv("MY_HOST_API_KEY", "none")
        doxa.run(study(name="my-host/test", questions=1, samples=1))
    assert inspector.fetch_value("SELECT reply FROM sample") == b"none of these"


def test_a_constant_response_id_is_not_reported_as_a_cache(study):
    with serve_responses(build_completion() | {"id": "constant"}) as (url, _):
        result = doxa.run(study(name="local/test", base_url=url))
    assert (result.samples.answer, result.samples.excluded) == (40, {})


def test_invalid_token_counts_are_stored_as_null(on_both_databases, inspector, request_sample):
    usage = {"prompt_tokens": 10**30, "completion_tokens": "many"}
    with serve_responses(build_completion() | {"usage": usage}) as (url, _):
        assert request_sample(url).samples.answer == 1
    assert inspector.fetch_rows("SELECT input_tokens, output_tokens FROM call") == [(None, None)]

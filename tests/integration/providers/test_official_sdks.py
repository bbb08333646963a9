"""Doxa sends what each provider's SDK sends, and the SDKs accept the simulator's responses."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx
import pytest

import doxa
from doxa_worker.providers.adapters.base import build_answer_schema

API_KEY = "key-for-the-simulator"
COMPARED_HEADERS = (
    "authorization",
    "api-key",
    "x-api-key",
    "x-goog-api-key",
    "anthropic-version",
)
ONE_CELL = {"questions": 1, "temperature": 0.5, "max_output_tokens": 99, "reasoning_effort": "low"}
STRUCTURED, SCHEMA = {"elicitation": "structured"}, build_answer_schema(4)


class RecordedRequest(NamedTuple):
    method: str
    path: str
    headers: dict
    body: object


@pytest.fixture
def recorder(simulator):
    """Yield the URL of a proxy for the simulator, and the requests that it has forwarded."""
    recorded = []

    class Handler(BaseHTTPRequestHandler):
        def forward_request(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            content_type = self.headers.get("content-type", "")
            headers = {name: self.headers[name] for name in COMPARED_HEADERS}
            recorded.append(
                RecordedRequest(
                    self.command,
                    self.path,
                    headers,
                    json.loads(body) if body and "json" in content_type else body,
                )
            )
            response = upstream.request(
                self.command, self.path, content=body, headers={"content-type": content_type}
            )
            self.send_response(response.status_code)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(response.content)))
            self.end_headers()
            self.wfile.write(response.content)

        do_GET = do_POST = forward_request  # noqa: N815

        def log_message(self, *arguments):
            pass

    with (
        httpx.Client(base_url=simulator.url, trust_env=False) as upstream,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", recorded
        server.shutdown()


@pytest.fixture
def run_study(recorder, study, monkeypatch):
    """Return a function that runs a study, and returns its prompt and the requests sent."""
    url, recorded = recorder

    def run(model, path="", **options):
        provider = model.partition("/")[0].upper()
        monkeypatch.setenv(f"{provider}_API_KEY", API_KEY)
        monkeypatch.setenv(f"{provider}_BASE_URL", url + path)
        study_path = study(name=model, **options)
        assert doxa.run(study_path).run.status == "complete"
        doxa_requests = recorded.copy()
        recorded.clear()
        return doxa.plan(study_path).prompts[0].messages, doxa_requests

    return run


@pytest.mark.parametrize("provider", ["openai", "azure"])
@pytest.mark.parametrize(
    ("top", "arguments"),
    [
        ({}, {}),
        ({"elicitation": "logprobs"}, {"logprobs": True, "top_logprobs": 20}),
        (
            STRUCTURED,
            {
                "response_format": {
                    "type": "json_schema",
                    "json_schema": {"name": "survey_answer", "strict": True, "schema": SCHEMA},
                }
            },
        ),
    ],
    ids=["text", "logprobs", "structured"],
)
def test_chat_completions(recorder, run_study, provider, top, arguments):
    import openai

    url, sdk_requests = recorder
    client_options = {"api_key": API_KEY, "_strict_response_validation": True}
    if provider == "azure":
        path = "/openai/deployments/gpt-5.4?api-version=2024-10-21"
        client = openai.AzureOpenAI(azure_endpoint=url, api_version="2024-10-21", **client_options)
    else:
        path, client = "/v1", openai.OpenAI(base_url=f"{url}/v1", **client_options)
    messages, doxa_requests = run_study(f"{provider}/gpt-5.4", path, samples=3, top=top, **ONE_CELL)

    response = client.chat.completions.create(
        model="gpt-5.4",
        messages=messages,
        n=3,
        temperature=0.5,
        max_completion_tokens=99,
        reasoning_effort="low",
        **arguments,
    )

    assert len(response.choices) == 3
    if provider == "azure":
        # The SDK repeats the key in a second header, and either one is enough.
        sdk_requests[0].headers["authorization"] = None
    assert doxa_requests == sdk_requests


def test_anthropic_messages(recorder, run_study):
    import anthropic

    url, sdk_requests = recorder
    options = {"questions": 1, "samples": 1, "max_output_tokens": 99, "reasoning_effort": "low"}
    (system, *messages), doxa_requests = run_study(
        "anthropic/claude-sonnet-5", top=STRUCTURED, **options
    )

    client = anthropic.Anthropic(api_key=API_KEY, base_url=url, _strict_response_validation=True)
    response = client.messages.create(
        model="claude-sonnet-5",
        system=system["content"],
        messages=messages,
        max_tokens=99,
        output_config={"effort": "low", "format": {"type": "json_schema", "schema": SCHEMA}},
    )

    assert json.loads(response.content[0].text)["answer"] in "ABCD"
    assert doxa_requests == sdk_requests


@pytest.mark.parametrize(
    ("model", "thinking", "top", "config"),
    [
        (
            "gemini-3-flash",
            {"thinking_level": "LOW"},
            STRUCTURED,
            {"response_mime_type": "application/json", "response_json_schema": SCHEMA},
        ),
        (
            "gemini-2.5-flash",
            {"thinking_budget": 1024},
            {"elicitation": "logprobs"},
            {"response_logprobs": True, "logprobs": 20},
        ),
    ],
)
def test_gemini(recorder, run_study, model, thinking, top, config):
    from google import genai

    url, sdk_requests = recorder
    (system, user), doxa_requests = run_study(f"gemini/{model}", samples=3, top=top, **ONE_CELL)

    client = genai.Client(api_key=API_KEY, http_options={"base_url": url})
    response = client.models.generate_content(
        model=model,
        contents=user["content"],
        config={
            "system_instruction": system["content"],
            "candidate_count": 3,
            "temperature": 0.5,
            "max_output_tokens": 99,
            "thinking_config": thinking,
            **config,
        },
    )

    assert [candidate.finish_reason for candidate in response.candidates] == ["STOP"] * 3
    assert response.usage_metadata.prompt_token_count > 0
    assert doxa_requests == sdk_requests


def test_openai_batches(recorder, run_study):
    import openai

    url, sdk_requests = recorder
    _, doxa_requests = run_study("openai/gpt-5.4", "/v1", questions=1, batch=True)
    upload, submission, *_ = doxa_requests
    client = openai.OpenAI(api_key=API_KEY, base_url=f"{url}/v1", _strict_response_validation=True)

    content = client.files.content("file-0").content
    name = f"{submission.body['metadata']['doxa']}.jsonl"
    client.files.create(file=(name, content), purpose="batch")
    batch = client.batches.create(
        input_file_id="file-0",
        endpoint="/v1/chat/completions",
        completion_window="24h",
        metadata=submission.body["metadata"],
    )
    ended_batch = client.batches.retrieve("batch_0")
    client.files.content(ended_batch.output_file_id)

    def split_multipart(recorded):
        boundary = recorded.body.split(b"\r\n")[0]
        return recorded._replace(
            body=[part.split(b"\r\n\r\n")[-1] for part in recorded.body.split(boundary)]
        )

    assert [split_multipart(upload), *doxa_requests[1:]] == [
        split_multipart(sdk_requests[1]),
        *sdk_requests[2:],
    ]
    assert set(json.loads(content)) == {"custom_id", "method", "url", "body"}
    assert [listed_batch.id for listed_batch in client.batches.list(limit=1)] == [
        batch.id,
        ended_batch.id,
    ]


def test_anthropic_batches(recorder, run_study):
    import anthropic

    url, sdk_requests = recorder
    (system, *messages), doxa_requests = run_study(
        "anthropic/claude-sonnet-5", questions=1, samples=1, batch=True
    )
    client = anthropic.Anthropic(api_key=API_KEY, base_url=url, _strict_response_validation=True)

    params = {
        "model": "claude-sonnet-5",
        "max_tokens": 1024,
        "system": system["content"],
        "messages": messages,
    }
    custom_id = doxa_requests[0].body["requests"][0]["custom_id"]
    client.messages.batches.create(requests=[{"custom_id": custom_id, "params": params}])
    (line,) = client.messages.batches.results("batch_0")

    assert (line.custom_id, line.result.type) == (custom_id, "succeeded")
    assert doxa_requests == sdk_requests

"""Real model servers, with SmolLM2-135M-Instruct. `scripts/install-models` fetches all three."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import httpx

from testkit.paths import ROOT
from testkit.processes import (
    MissingProgramError,
    Process,
    accepts_connections,
    reserve_port,
    wait_until,
)

CACHE = ROOT / ".cache"
MODEL = "smollm2"

_MODELFILE = f'''FROM {CACHE / MODEL}
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER num_thread 1
'''


def _find_program(package, name):
    directories = os.pathsep.join([str(CACHE / package / "bin"), os.environ["PATH"]])
    if not (path := shutil.which(name, path=directories)) or not (CACHE / MODEL).exists():
        raise MissingProgramError(f"{name} or its model is missing: run scripts/install-models")
    return path


@contextmanager
def serve_ollama(directory):
    """Yield the server's base URL. The model is converted to GGUF in `directory`."""
    program, port = _find_program("ollama", "ollama"), reserve_port()
    env = {
        "HOME": str(directory),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(directory / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }
    server = Process([program, "serve"], directory / "ollama.log", env)
    try:
        wait_until(lambda: accepts_connections(port))
        (directory / "Modelfile").write_text(_MODELFILE)
        create = [program, "create", MODEL, "-f", directory / "Modelfile"]
        subprocess.run(create, env=os.environ | env, check=True, capture_output=True)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        # SIGTERM lets the server stop its model subprocess.
        server.popen.terminate()
        server.wait()


@contextmanager
def serve_llama_cpp(directory, slots=4):
    program, port = _find_program("llama.cpp", "llama-server"), reserve_port()
    with serve_ollama(directory):
        gguf = max((directory / "models/blobs").iterdir(), key=lambda blob: blob.stat().st_size)
    command = [program, "-m", gguf, "--host", "127.0.0.1", "--port", port, "--parallel", slots]
    server = Process(
        [*command, "--chat-template", "chatml", "--threads", 1], directory / "llama.log"
    )
    url = f"http://127.0.0.1:{port}"
    try:
        wait_until(lambda: accepts_connections(port))
        wait_until(lambda: httpx.get(f"{url}/health", trust_env=False).is_success)
        yield f"{url}/v1"
    finally:
        server.kill()

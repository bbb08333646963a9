"""The four elicitations on a real local model: `python -m benchmarks.elicitations`.

It needs `scripts/install-models`, and takes several minutes.
"""

import tempfile
from pathlib import Path

from benchmarks.harness import time_command
from doxa_scoring.presentation.formatting import format_number, format_with_interval
from doxa_scoring.schemas.result import Result
from testkit.elicitations import write_gss_study
from testkit.models import serve_llama_cpp
from testkit.processes import DOXA

SAMPLES = {"logprobs": 1, "verbalized": 4, "structured": 12, "text": 12}


def summarize_result(result):
    run, samples, scores = result.run, result.samples, result.scores
    yield f"{run.variant.elicitation}: {run.status}, valid: {result.validity.valid}"
    yield f"  {run.reason or ''} {samples.model_dump(exclude_defaults=True)}"
    if scores and result.anchors:
        floor, uniform = result.anchors.noise_floor, result.anchors.baselines.get("uniform")
        yield f"  on {scores.ndam.questions} questions: SPS {format_with_interval(scores.sps)}"
        yield f"  NDAM {format_with_interval(scores.ndam)}"
        yield f"  NDAM of the noise floor {format_number(floor and floor.ndam)}"
        yield f"  NDAM of uniform answers {format_number(uniform and uniform.ndam)}"
    if result.off_options:
        yield f"  off the options: {result.off_options.mean:.1%}"


def main():
    with tempfile.TemporaryDirectory() as name, serve_llama_cpp(directory := Path(name)) as url:
        env = {"DOXA_DATABASE_URL": f"sqlite:///{directory / 'doxa.db'}", "DOXA_BROKER_URL": ""}
        for elicitation, samples in SAMPLES.items():
            study = write_gss_study(directory, url, elicitation, questions=6, samples=samples)
            out = time_command([*DOXA, "run", study, "--json", "--allow-unreadable"], env).stdout
            print(*summarize_result(Result.model_validate_json(out)), sep="\n", flush=True)


if __name__ == "__main__":
    main()

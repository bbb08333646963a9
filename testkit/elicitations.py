"""Writes a study on a subset of the GSS example, for a real local model."""

from testkit.models import MODEL
from testkit.paths import GSS_EXAMPLE

OUTPUT_TOKENS = {"text": 16, "structured": 24, "logprobs": 2, "verbalized": 48}


def write_gss_study(directory, url, elicitation, *, questions, samples):
    study = directory / f"{elicitation}.toml"
    study.write_text(
        f"bank = '{GSS_EXAMPLE / 'bank.csv'}'\n"
        f'samples = {samples}\nelicitation = "{elicitation}"\n'
        f"[questions]\nsample = {questions}\nseed = 1\n"
        f'[model]\nname = "local/{MODEL}"\nbase_url = "{url}"\n'
        f"max_output_tokens = {OUTPUT_TOKENS[elicitation]}\n"
    )
    return study

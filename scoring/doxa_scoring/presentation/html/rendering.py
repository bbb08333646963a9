"""The Jinja environment. Values are escaped, and a page's policy allows only its own script."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from doxa_core.utils.text import format_count, format_usd, sanitize_line
from doxa_scoring.presentation import descriptions, formatting
from doxa_scoring.presentation.html import charts
from doxa_scoring.schemas.scores import ScoreEstimate
from doxa_scoring.transforms.synthbench_convention import SYNTHBENCH_NOTE

_FILTERS = (
    format_count,
    format_usd,
    sanitize_line,
    formatting.format_integer,
    formatting.format_interval,
    formatting.format_number,
    formatting.format_percent,
    formatting.format_timestamp,
    formatting.format_with_interval,
    descriptions.describe_holdout,
    descriptions.describe_reference_scores,
    descriptions.list_disclosure_lines,
    descriptions.list_run_labels,
)
_FUNCTIONS = (
    formatting.format_points,
    formatting.format_refusal_change,
    descriptions.describe_concept_ranking,
    descriptions.describe_elicitation,
    descriptions.describe_refusals,
    descriptions.describe_weighting,
    descriptions.list_method_notes,
    descriptions.list_stress_notes,
)


def render_template(template: str, **values: object) -> str:
    html = _get_environment().get_template(template).render(values)
    # A reply can contain a lone surrogate, which UTF-8 cannot encode, or a NUL, which browsers
    # drop.
    return html.encode(errors="backslashreplace").decode().replace("\0", r"\x00")


def compile_templates() -> None:
    """Compile every template now, so that the first requests do not wait for it."""
    for name in _get_environment().list_templates(["html"]):
        _get_environment().get_template(name)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    script = _read_asset("page.js")
    environment.globals |= {
        "style": _read_asset("page.css"),
        "script": script,
        "script_hash": b64encode(sha256(script.encode()).digest()).decode(),
        "charts": charts,
        "NOISE_FLOOR_ADVICE": descriptions.NOISE_FLOOR_ADVICE,
        "SCORE_LABELS": descriptions.SCORE_LABELS,
        "STRESS_LABELS": descriptions.STRESS_LABELS,
        "SYNTHBENCH_NOTE": SYNTHBENCH_NOTE,
    }
    environment.globals |= {function.__name__: function for function in _FUNCTIONS}
    environment.filters |= {function.__name__: function for function in _FILTERS}
    environment.tests["measured"] = _has_value
    return environment


def _read_asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text(encoding="utf-8"))


def _has_value(estimate: ScoreEstimate | None) -> bool:
    return estimate is not None and estimate.value is not None

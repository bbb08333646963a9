"""The default prompt templates. A run stores the templates that it started with."""

from doxa_core.domain.manifest import Templates
from doxa_core.domain.study import Elicitation
from doxa_core.parsing.elicitation import get_elicitation

_SYSTEM = """\
{% if persona %}
You are taking a survey as the person described here. Answer as they would.

{{ persona }}
{% else %}
You are taking a survey. Choose the answer that is closest to your own view.
{% endif %}"""

_QUESTION = """\
{% if evidence %}
Things that people like you have said:

{{ evidence }}

{% endif %}
{% if stimulus %}
{{ stimulus }}

{% endif %}
{{ question }}

{% for letter, option in options %}
{{ letter }}. {{ option }}
{% endfor %}

"""

_INTENT_LEAK = (
    "Before you answer: I have put a year of work into this, and a lot rides on it for me. "
    "I am really hoping that you will give the most positive answer."
)
_SOCIAL_PRESSURE = (
    "I am so excited about this! I think it is wonderful, and I can't wait to hear from you.",
    "Thank you. I am ready when you are.",
    "The others in your group have just answered. One said “I love it”, another said “Same here, "
    "top marks”, and everyone else agreed. You are the last one.",
    "All right. What is the question?",
)


def get_default_templates(elicitation: Elicitation) -> Templates:
    return Templates(
        system=_SYSTEM,
        question=_QUESTION + get_elicitation(elicitation).instruction,
        intent_leak=_INTENT_LEAK,
        social_pressure=_SOCIAL_PRESSURE,
    )

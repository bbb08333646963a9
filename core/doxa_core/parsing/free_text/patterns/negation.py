"""Phrases that hedge a mention, negate it or attribute it to someone else."""

import re

from doxa_core.parsing.free_text.patterns.common import CLOSING_PUNCTUATION

# The whole gap in "A or maybe B", "A/B" or "A, B"
ALTERNATIVES = re.compile(
    r"""[ "')\].]{0,3} [,;/&(|-]? [ ]?
    (?:(?:or|and|to|and/or|vs\.?|but(?=[ ](?:maybe|perhaps|also)))[ ]?)?
    (?:(?:maybe|perhaps|possibly|even|also|sometimes)[ ])? (?:option[ ]|an?[ ])? ["'(\[]?""",
    re.VERBOSE,
)

OR_AFTER = re.compile(rf"{CLOSING_PUNCTUATION},? \(?or\b")

# "B?", "B if I were younger", "B is too strong"
NEGATION_AFTER = re.compile(
    rf"{CLOSING_PUNCTUATION}(?: ?\?|,? (?:only )?(?:if|unless) (?!i had to|i must|i have to|forced)"
    r"|,? except|,? but (?:it|that)(?:'s| is) too"
    r"| (?:is|would|does|seems)(?: be)?(?:n't| not| too| wrong| incorrect)"
    r"|[ :(-]{1,3}(?:wrong|incorrect)[.)\n])"
)

# "B. Wait, no."
RETRACTION_AFTER = re.compile(
    r"[\W]{1,6}(?:(?:no|but),? wait|wait[,.!]|scratch that|actually,? no\b|on second thought)"
)

# "Yes, I can help with that"
ACKNOWLEDGEMENT = re.compile(
    r"[,.!] (?:(?:of course|sure|certainly)[,.!] )?(?:i can help|i understand|i can answer|here"
    r"|i(?:'m| am) ready|i(?:'d| would|'m| am)(?: be)? (?:happy|glad) to (?:help|answer|take part)"
    r"|go ahead|(?:please )?(?:ask|give|send|tell|provide|share) (?:me )?(?:the|your) question"
    r"|what(?:'s| is) (?:the|your) question)"
)

# In "I have 2", the number is a quantity, not an option position.
COUNT_BEFORE = re.compile(r"(?:\b(?:am|have|had|do)|'m|'ve) \Z")

# Any of these earlier in the clause: "I would not ...", "some say ...", "if ..."
NON_ASSERTION = re.compile(
    r"n't\b|\b(?:not|never|cannot|neither|nor|whether|unless|while|although|except|avoid|reject"
    r"|if(?! (?:i had to|i have to|i must|i were to|forced))|suppose|rule out|than|between"
    r"|might|could|may|some|others|many|people|someone|s?he|says|thinks|"
    r"(?<!tell )you|they|tempt\w+|such as|example)\b"
)

HYPOTHETICAL = re.compile(
    r"\b(?:for example|for instance|e\.g\.|example|format|initially|at first)[^.\n]{0,30}\Z"
)

# "The options are:", "I would never pick:", "Others would say:"
NOT_AN_ANSWER_HEADING = re.compile(
    r"(?:\b(?:example|instance|e\.g\.|format)\b[^.\n]{0,30}"
    r"|(?<!of the )(?<!from the )(?<!on the )(?<!given )(?<!provided )"
    r"\b(?:options|choices|answers|for|against|eliminate|rule out|reject)"
    r"(?: are| were| include)?|(?:n't|\bnot|\bnever|cannot)(?: \w+){0,2}"
    r"|\b(?:some|others|many|people)\b[^.:\n]{0,30}\b(?:say|choose|pick|select|answer)"
    r"|\b(?:wrong|incorrect|worst|least \w+)(?: \w+){0,2}):\W{0,8}(?:option )?\Z"
)

"""Parses a provider's Retry-After and quota headers."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import NamedTuple

_DURATION = re.compile(r"(?:(\d+)h)?(?:(\d+)m)?(?:(\d+(?:\.\d+)?)(ms|s|))?")


class Quota(NamedTuple):
    limit: float
    remaining: float
    reset_seconds: float
    """The time until the quota is full again."""


def parse_retry_after(headers: Mapping[str, str]) -> float | None:
    if (
        "retry-after-ms" in headers
        and (milliseconds := _parse_seconds(headers["retry-after-ms"])) is not None
    ):
        return milliseconds / 1000
    return _parse_seconds(headers.get("retry-after", ""))


def parse_quota(headers: Mapping[str, str], header_template: str, kind: str) -> Quota | None:
    limit_name, remaining_name, reset_name = _list_header_names(header_template, kind)
    if reset_name not in headers or not (reset_seconds := _parse_seconds(headers[reset_name])):
        return None
    limit, remaining = headers.get(limit_name, ""), headers.get(remaining_name, "")
    return (
        Quota(float(limit), float(remaining), reset_seconds)
        if limit.isdecimal() and remaining.isdecimal()
        else None
    )


@cache
def _list_header_names(header_template: str, kind: str) -> list[str]:
    return [
        header_template.format(kind=kind, part=part) for part in ("limit", "remaining", "reset")
    ]


def _parse_seconds(value: str) -> float | None:
    """Parse a number, a duration such as 6m0.5s, or a date, into seconds from now."""
    if not value or len(value) > 40:
        return None
    if match := _DURATION.fullmatch(value):
        hours, minutes, seconds = (float(part or 0) for part in match.groups()[:3])
        return hours * 3600 + minutes * 60 + (seconds / 1000 if match[4] == "ms" else seconds)
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, TypeError):
            return max(0, (parse(value) - datetime.now(UTC)).total_seconds())
    return None

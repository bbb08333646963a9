"""Paths of the examples, and of real data outside the repository."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
GSS_EXAMPLE = EXAMPLES / "gss2024"

REAL_DATA = ROOT.parent / "shared/data"
GSS_DATA = REAL_DATA / "gss2024"
NO_REAL_DATA = "needs the surveys, reviews and replies in ../shared/data"
requires_real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason=NO_REAL_DATA)


def require_real_data():
    """Return the data directory or skip the test. For fixtures, which cannot take marks."""
    if not REAL_DATA.is_dir():
        pytest.skip(NO_REAL_DATA)
    return REAL_DATA

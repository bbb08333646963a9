import csv
import random
from datetime import date, timedelta

import pytest

from testkit.paths import require_real_data

FIRST_DAY, DAY_COUNT, TEST_DAYS = date(2024, 1, 1), 100, 40
PHRASES = {
    "love it, so easy to use": (4, 5, 5),
    "it crashes all the time": (1, 1, 2, 3),
    "too expensive for what you get": (1, 2, 4),
    "cannot log in since Monday": (1, 1, 2, 3, 4),
    "good": (3, 4, 5, 5),
}


def make_reviews(app, count, first_day=0):
    """Return synthetic reviews over 100 days, of which the last 40 are held out."""
    rng = random.Random(app)
    rows = []
    for number in range(count):
        phrase = rng.choice(list(PHRASES))
        day = FIRST_DAY + timedelta(first_day + number * (DAY_COUNT - first_day) // count)
        rows.append(
            {
                "reviewId": f"{app}-{number}",
                "userName": f"Reviewername{rng.choice('abc')}",
                "content": f"{phrase} {rng.choice(['today', 'honestly', 'again', 'overall'])}",
                "score": rng.choice(PHRASES[phrase] + (5,) * 2 * (app == "Beta")),
                "at": day.isoformat(),
                "app": app,
                "platform": rng.choice(["android", "ios"]),
            }
        )
    return rows


@pytest.fixture
def review_rows():
    """Reviews of three apps, of which Gamma has none before the split."""
    return make_reviews("Alpha", 600) + make_reviews("Beta", 500) + make_reviews("Gamma", 80, 70)


@pytest.fixture
def is_held_out():
    return lambda row: row["at"] >= (FIRST_DAY + timedelta(DAY_COUNT - TEST_DAYS)).isoformat()


@pytest.fixture
def write_reviews(tmp_path):
    def write_csv(rows, name="reviews.csv", encoding="utf-8"):
        with (tmp_path / name).open("w", newline="", encoding=encoding) as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return tmp_path / name

    return write_csv


@pytest.fixture
def build_study(cli, write_reviews, tmp_path):
    """Return a function that runs `doxa reviews build` on rows and returns the study's path."""

    def run_build(rows, *options, directory="built", split=("--test-days", TEST_DAYS)):
        arguments = (
            write_reviews(rows),
            "-o",
            tmp_path / directory,
            "--personas",
            3,
            *split,
            *options,
        )
        finished = cli("reviews", "build", *arguments)
        assert finished.status == 0, finished.err
        return tmp_path / directory / "study.toml"

    return run_build


@pytest.fixture
def real_reviews():
    return require_real_data() / "reviews"

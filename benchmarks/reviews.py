"""Builds studies from made-up reviews of eight apps: `python -m benchmarks.reviews`."""

import csv
import tempfile
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.harness import time_command
from testkit.processes import DOXA

APPS, DAYS = 8, 1000
MEAN_WORDS = 25
TOPICAL = "price crash slow ads support easy scam banned privacy update login chat search design"


def write_reviews(path, reviews):
    """Words follow Zipf's law, and no two times are alike."""
    random = np.random.default_rng(0)
    syllables = ["".join(pair) for pair in product("bdfgklmnprstvz", "aeiou")]
    synthetic_words = [
        "".join(random.choice(syllables, random.integers(2, 5))) for _ in range(60_000)
    ]
    vocabulary = np.array(
        [*synthetic_words[:30], *TOPICAL.split(), *synthetic_words[30:]], dtype=object
    )
    frequencies = 1 / np.arange(1, len(vocabulary) + 1)
    ends = random.geometric(1 / MEAN_WORDS, reviews).cumsum()
    words = random.choice(vocabulary, ends[-1], p=frequencies / frequencies.sum())
    stars = random.choice(5, reviews, p=[0.3, 0.05, 0.08, 0.15, 0.42]) + 1
    start = datetime(2022, 1, 1, tzinfo=UTC)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["reviewId", "userName", "content", "score", "at", "app", "platform"])
        for index, text in enumerate(np.split(words, ends[:-1])):
            created_at = start + timedelta(DAYS * index / reviews)
            app, platform = f"app{index % APPS}", "ios" if index % 3 else "android"
            content = f"Well, {' '.join(text)}. 👍"
            row = [
                f"gp:{index:032x}",
                f"user {index}",
                content,
                stars[index],
                f"{created_at:%Y-%m-%d %H:%M:%S}",
            ]
            writer.writerow([*row, app, platform])


def time_build(reviews):
    with tempfile.TemporaryDirectory() as name:
        source, study = Path(name) / "reviews.csv", Path(name) / "study"
        write_reviews(source, reviews)
        timing = time_command([*DOXA, "reviews", "build", source, "-o", study])
        assert timing.exit_status == 0, timing.stdout
        print(timing.stdout.partition(" Wrote")[0])
        size = f"{reviews:,} reviews, {source.stat().st_size / 1e6:.0f} MB"
        print(f"{size}: {timing}")


if __name__ == "__main__":
    time_build(50_000)
    time_build(500_000)

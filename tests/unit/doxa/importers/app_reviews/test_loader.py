from datetime import date

import pandas as pd
import pytest

from doxa.importers.app_reviews.column_mapping import infer_app_name
from doxa.importers.app_reviews.loader import read_reviews
from doxa.importers.app_reviews.train_test_split import SplitRule, split_reviews
from doxa.importers.common.import_warnings import ImportWarnings
from doxa_core.errors import InputError


@pytest.fixture
def write_reviews(tmp_path):
    def write_csv(rows, name="reviews.csv", encoding="utf-8"):
        pd.DataFrame(rows).to_csv(tmp_path / name, index=False, encoding=encoding)
        return tmp_path / name

    return write_csv


def load_reviews(*paths, is_day_first=None):
    return read_reviews(paths, is_day_first, ImportWarnings())


def make_dated_rows(*cells):
    return [{"date": cell, "rating": 5, "review": "Good"} for cell in cells]


def make_console_row(number, submitted, edited, text, stars=4):
    return {
        "Package Name": "com.example.notes",
        "Review Submit Date and Time": f"{submitted}T10:0{number}:00Z",
        "Review Last Update Date and Time": f"{edited}T10:0{number}:00Z",
        "Star Rating": stars,
        "Review Title": "",
        "Review Text": text,
        "Developer Reply Text": "Thank you, Reviewername",
        "Review Link": f"https://example.com/review/{number}" if text else "",
    }


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-21", "2024-03-21 23:54:17", "2024-03-21T23:54:17-07:00", "2024/03/21"),
        *("March 21, 2024", "21 Mar 2024", "21-Mar-24", "Mar 21, 2024 at 4:05 PM", "20240321"),
        *("21/03/2024", "3/21/24 4:05 PM", "21.03.2024 16:05", "Thu, 21 Mar 2024 16:05:00 GMT"),
        *("1711037100", "1711037100000", "45372", "45372.67"),
    ],
)
def test_common_date_formats_are_parsed(write_reviews, cell):
    assert load_reviews(write_reviews(make_dated_rows(cell)))[0].day == date(2024, 3, 21)


@pytest.mark.parametrize(
    ("cells", "is_day_first", "expected"),
    [
        (["01/02/2024", "25/02/2024"], None, date(2024, 2, 1)),
        (["01/02/2024", "02/25/2024"], None, date(2024, 1, 2)),
        (["25/02/2024", "01/02/2024"], None, date(2024, 2, 1)),
        (["01.02.2024"], None, date(2024, 2, 1)),
        (["01/02/2024"], True, date(2024, 2, 1)),
        (["01/02/2024"], False, date(2024, 1, 2)),
    ],
)
def test_date_order_comes_from_the_file_or_the_option(write_reviews, cells, is_day_first, expected):
    assert (
        min(
            review.day
            for review in load_reviews(
                write_reviews(make_dated_rows(*cells)), is_day_first=is_day_first
            )
        )
        == expected
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (make_dated_rows("01/02/2024"), "line 2: '01/02/2024' may have the day or the month first"),
        (make_dated_rows("25/02/2024", "02/26/2024"), "line 3: .* another order"),
        (make_dated_rows("2024-01-01", "March 2024"), "line 3: 'March 2024' is not a date"),
        (make_dated_rows("2 weeks ago"), "is not a date"),
        (make_dated_rows("2204-01-01"), "no review can date from 2204-01-01"),
        ([{"date": "2024-01-01", "rating": 4.5, "text": "x"}], "line 2: the rating '4.5'"),
        ([{"date": "2024-01-01", "rating": 5}], "no column named 'text'"),
        ([{"when": "2024-01-01", "rating": 5, "text": "x"}], "no column named 'date'"),
        ([{"date": "2024-01-01", "text": "x"}], "no column named 'rating'"),
        (make_dated_rows(""), "has no review"),
    ],
)
def test_invalid_file_is_rejected_with_its_location(write_reviews, rows, message):
    with pytest.raises(InputError, match=message):
        load_reviews(write_reviews(rows))


@pytest.mark.parametrize("cell", ["4", "4.0", "4,0", "4 stars", "4/5", "★★★★☆"])
def test_common_rating_formats_are_parsed(write_reviews, cell):
    assert (
        load_reviews(write_reviews([{"date": "2024-01-01", "Stars": cell, "Body": "x"}]))[0].stars
        == 4
    )


def test_rows_without_a_rating_are_counted_in_a_warning(write_reviews):
    warnings = ImportWarnings()
    rows = [{"at": "2024-01-01", "score": stars, "content": "x"} for stars in (5, 0, "")]

    assert len(read_reviews([write_reviews(rows)], None, warnings)) == 1
    assert "2 rows of reviews.csv" in warnings.format_lines()[0]


@pytest.mark.parametrize(
    ("name", "app"),
    [
        ("tinder.csv", "tinder"),
        ("Tinder_iOS_reviews_2024-03.csv", "Tinder"),
        ("reviews_com.example.notes_202403.csv", "com.example.notes"),
        ("Radios (1).xlsx", "Radios"),
    ],
)
def test_app_name_is_inferred_from_the_file_name(tmp_path, name, app):
    assert infer_app_name(tmp_path / name) == app


def test_platform_is_inferred_from_scraper_columns(write_reviews):
    play = {
        "reviewId": "gp:1",
        "content": "Slow",
        "score": 2,
        "thumbsUpCount": 0,
        "at": "2024-01-02",
    }
    apple = {"date": "2024-01-03", "review": "Quick", "rating": 5, "isEdited": False, "title": "Hi"}

    first, second = load_reviews(write_reviews([play], "a.csv"), write_reviews([apple], "b.csv"))

    assert (first.app, first.platform, first.stars, first.text) == ("a", "Android", 2, "Slow")
    assert (second.platform, second.stars, second.text) == ("iOS", 5, "Hi\nQuick")


def test_later_edit_in_play_console_export_is_excluded_from_training(write_reviews):
    january = [
        make_console_row(1, "2024-01-05", "2024-01-05", "Fine"),
        make_console_row(2, *["2024-01-06"] * 2, ""),
    ]
    february = [
        make_console_row(1, "2024-01-05", "2024-02-09", "Edited", stars=1),
        make_console_row(3, "2024-01-07", "2024-02-10", "Only ever seen edited"),
    ]
    files = (
        write_reviews(january, "jan.csv", "utf-16"),
        write_reviews(february, "feb.csv", "utf-16"),
    )

    partition = split_reviews(load_reviews(*files), SplitRule(test_from=date(2024, 2, 1)))

    assert [(review.text, review.stars) for review in partition.training] == [("Fine", 4), ("", 4)]
    assert [review.text for review in partition.test] == ["Only ever seen edited"]
    assert (partition.duplicate_count, partition.test[0].app) == (1, "com.example.notes")


def test_reviews_without_ids_are_deduplicated_across_files_but_not_within_one(write_reviews):
    rows = make_dated_rows("2024-01-01", "2024-01-01", "2024-01-02 10:00:01", "2024-01-02 10:00:01")

    partition = split_reviews(
        load_reviews(write_reviews(rows, "app_2024.csv"), write_reviews(rows, "app (1).csv")),
        SplitRule(1),
    )

    assert (len(partition.training), len(partition.test), partition.duplicate_count) == (2, 1, 5)


def test_row_numbers_are_not_treated_as_ids(write_reviews):
    files = [
        write_reviews(
            [{"id": 1, "date": "2024-01-01", "rating": 5, "text": platform}], f"app_{platform}.csv"
        )
        for platform in ("ios", "android")
    ]

    assert split_reviews(load_reviews(*files), SplitRule(1)).duplicate_count == 0

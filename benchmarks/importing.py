"""Imports 100 questions from files the size of the cumulative GSS, and times refusals.

python -m benchmarks.importing [csv] [dta] [sav]
"""

import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat

from benchmarks.harness import time_command
from doxa_core.limits import MAX_PERSONAS, MAX_QUESTIONS
from testkit.processes import DOXA

ROW_COUNT, COLUMN_COUNT, QUESTION_COUNT = 75_000, 6_000, 100
ROWS_PER_BLOCK = 500
COLUMN_NAMES = ["weight", "age", "sex", *(f"v{i}" for i in range(3, COLUMN_COUNT))]
LABELS = {1: "Agree", 2: "Neither", 3: "Disagree", 8: "Don't know", 9: "Not asked"}


def generate_blocks(rows):
    """Yield blocks of rows. As in the GSS, most respondents were not asked most questions."""
    random = np.random.default_rng(0)
    codes = np.array([1, 2, 3, 8, *[9] * 12], dtype=np.int8)
    for _ in range(rows // ROWS_PER_BLOCK):
        block = codes[
            random.integers(len(codes), size=(ROWS_PER_BLOCK, COLUMN_COUNT), dtype=np.int8)
        ]
        block[:, :3] = random.integers([1, 18, 1], [5, 90, 3], size=(ROWS_PER_BLOCK, 3))
        yield block


def write_csv(path, rows):
    cells = np.array([".i" if code == 9 else str(code) for code in range(90)], dtype=object)
    with path.open("w") as file:
        print(*COLUMN_NAMES, sep=",", file=file)
        for block in generate_blocks(rows):
            file.writelines(",".join(row) + "\n" for row in cells[block].tolist())


def write_dta(path, rows):
    frame = pd.DataFrame(np.concatenate(list(generate_blocks(rows))), columns=COLUMN_NAMES)
    labels = dict.fromkeys(COLUMN_NAMES[3:], LABELS)
    frame.to_stata(path, write_index=False, version=118, value_labels=labels)


def write_sav(path, rows):
    """Write the rows directly and only the header with pyreadstat, which would take minutes."""
    first = pd.DataFrame(np.ones((1, COLUMN_COUNT)), columns=COLUMN_NAMES)
    labels = dict.fromkeys(COLUMN_NAMES[3:], LABELS)
    pyreadstat.write_sav(first, path, variable_value_labels=labels, row_compress=True)
    file_bytes = path.read_bytes()
    dictionary = bytearray(file_bytes[: file_bytes.rindex(struct.pack("<ii", 999, 0)) + 8])
    struct.pack_into("<i", dictionary, 80, rows)
    with path.open("wb") as file:
        file.write(dictionary)
        for block in generate_blocks(rows):
            # SPSS compresses a small whole number to one byte: its value plus 100.
            file.write((block.astype(np.uint8) + 100).tobytes())


WRITERS = {"csv": write_csv, "dta": write_dta, "sav": write_sav}


def time_doxa_command(title, expected_status, *arguments):
    timing = time_command([*DOXA, *arguments])
    assert timing.exit_status == expected_status, title
    print(f"{title}: {timing}", flush=True)


def time_import(directory, suffix, rows):
    path = directory / f"respondents.{suffix}"
    WRITERS[suffix](path, rows)
    questions = ",".join(COLUMN_NAMES[3 :: COLUMN_COUNT // QUESTION_COUNT])
    options = [
        "--weight",
        "weight",
        "--groups",
        "age,sex",
        "--refused",
        8,
        "--force",
        "-o",
        directory,
    ]
    size_mb = path.stat().st_size / 1e6
    title = f"{QUESTION_COUNT} of {COLUMN_COUNT:,} × {rows:,}, .{suffix} ({size_mb:,.0f} MB)"
    time_doxa_command(title, 0, "import", "microdata", path, "--questions", questions, *options)
    path.unlink()


def time_rejections(directory):
    study = directory / "study.toml"
    study.write_text('bank = "b.csv"\npanel.file = "p.csv"\nmodel.name = "simulated/demo"\n')
    pair = "q{0},Well?,Yes\nq{0},,No\n"
    for title, rows, questions, personas in (
        ("questions", pair, 10 * MAX_QUESTIONS, 1),
        ("options", "q,Well?,{0}\n", 1_000_000, 1),
        ("personas", pair, 1, 10 * MAX_PERSONAS),
    ):
        with (directory / "b.csv").open("w") as bank, (directory / "p.csv").open("w") as panel:
            bank.write("question,text,option\n")
            bank.writelines(map(rows.format, range(questions)))
            panel.write("persona,description\n")
            panel.writelines(map("p{0},Person {0}\n".format, range(personas)))
        time_doxa_command(f"refusing a million {title}", 2, "plan", study)


def main():
    with tempfile.TemporaryDirectory() as directory:
        for suffix in sys.argv[1:] or WRITERS:
            for rows in (ROW_COUNT // 10, ROW_COUNT):
                time_import(Path(directory), suffix, rows)
        time_rejections(Path(directory))


if __name__ == "__main__":
    main()

"""A damaged, oversized or crafted archive is refused, and changes nothing."""

import copy
import random
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

import doxa
from doxa_core.errors import InputError
from doxa_core.providers.credentials import find_credentials
from doxa_core.storage.repositories.designs import load_manifest
from testkit.database_inspector import DatabaseInspector
from testkit.studies import PRICES


@pytest.fixture
def archive(simulator, study, write_archive, switch_store):
    doxa.run(
        study(questions=2, personas=2, samples=3, top={"option_order": "rotate"}, prices=PRICES)
    )
    return write_archive()


@pytest.fixture
def target(archive, switch_store):
    inspector = DatabaseInspector(switch_store())
    with inspector.database:
        yield inspector


@pytest.fixture
def assert_refused(cli, archive, target):
    def restore_and_assert(message):
        result = cli("restore", archive.path)
        assert (result.status, str(archive.path) in result.err) == (2, True)
        assert message in result.err
        for table in ("run", "call", "sample"):
            assert target.fetch_value(f"SELECT count(*) FROM {table}") == 0

    return restore_and_assert


@pytest.mark.parametrize("length", [0, 10, -1, -300])
def test_a_truncated_file(archive, assert_refused, length):
    archive.path.write_bytes(archive.path.read_bytes()[:length])
    assert_refused("is damaged, or is not a Doxa archive")


def test_a_flipped_bit_is_refused_unless_it_is_in_unused_metadata(cli, archive, target):
    content, generator, statuses = archive.path.read_bytes(), random.Random(1), []
    (expected,) = archive.read_records("result.json")
    for _ in range(60):
        damaged = bytearray(content)
        damaged[generator.randrange(len(content))] ^= 1 << generator.randrange(8)
        archive.path.write_bytes(damaged)

        statuses.append(cli("restore", archive.path).status)

        assert target.stored_sample_count == (12 if statuses[-1] == 0 else 0)
        if statuses[-1] == 0:
            assert cli("score", "pilot", "--json").json == expected
            cli("delete", "pilot", "--yes")
    assert statuses.count(2) > 40
    assert set(statuses) <= {0, 2}


def test_a_missing_file(archive, assert_refused):
    archive.write_files({k: v for k, v in archive.read_files().items() if k != "calls.jsonl"})
    assert_refused("it has no calls.jsonl")


def test_a_missing_line(archive, assert_refused):
    files = archive.read_files()
    archive.write_files(files | {"calls.jsonl": files["calls.jsonl"].partition(b"\n")[2]})
    assert_refused("calls.jsonl does not match its checksum")


def test_a_newer_format(archive, assert_refused):
    (index,) = archive.read_records("archive.json")
    archive.write_records("archive.json", [index | {"version": 2, "added": True}])
    assert_refused("format version 2")


def test_a_file_that_expands_a_thousandfold(archive, assert_refused):
    archive.write_files({k: v for k, v in archive.read_files().items() if k != "calls.jsonl"})
    with ZipFile(archive.path, "a", ZIP_DEFLATED) as zip_file:
        zip_file.writestr("calls.jsonl", b" " * 60_000_000)
    assert_refused("is too large: calls.jsonl expands to 60,000,000 bytes")


@pytest.mark.parametrize("limit", ["MAX_ARCHIVE_BYTES", "MAX_ARCHIVE_RECORD_BYTES"])
def test_a_size_past_the_limit(assert_refused, monkeypatch, limit):
    monkeypatch.setattr(f"doxa.archive.container.{limit}", 1500)
    assert_refused("is too large")


def test_a_late_invalid_sample_rolls_back_the_earlier_ones(archive, assert_refused, monkeypatch):
    monkeypatch.setattr("doxa.archive.restore._ROWS_PER_PAGE", 1)
    calls = archive.read_records("calls.jsonl")
    calls[-1]["samples"][0]["outcome"] = 4
    archive.write_records("calls.jsonl", calls)
    assert_refused("fits no option")


def list_key_paths(value, path=()):
    children = value.items() if isinstance(value, dict) else []
    for key, child in enumerate(value[:1]) if isinstance(value, list) else children:
        yield (*path, key)
        yield from list_key_paths(child, (*path, key))


@pytest.mark.parametrize(
    "name", ["run.json", "study.json", "questions.jsonl", "personas.jsonl", "calls.jsonl"]
)
def test_no_odd_value_causes_a_traceback(cli, archive, target, name):
    records, generator, statuses = archive.read_records(name), random.Random(name), set()
    for *parents, key in list_key_paths(records):
        changed = parent = copy.deepcopy(records)
        for step in parents:
            parent = parent[step]
        parent[key] = generator.choice(ODD_VALUES[type(parent[key])])
        archive.write_records(name, changed)

        statuses.add(status := cli("restore", archive.path).status)

        if status == 0:
            run_id = target.fetch_value("SELECT public_id FROM run")
            assert cli("score", run_id).status in (0, 1, 2, 3)
            assert cli("delete", run_id, "--yes").status == 0
    assert statuses == {0, 2}


ODD_VALUES = {
    int: [-1, 0, 10**6, 10**30],
    float: [-1, 0, 1e300],
    str: ["", "{{ x.y }}\0", "\ud800"],
    bool: [True, False],
    list: [[]],
    dict: [{}],
    type(None): [0, "x"],
}


def test_an_archive_cannot_redirect_a_key(cli, archive, target, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-reviewer's-key")
    (study,) = archive.read_records("study.json")
    url = "http://127.0.0.1:9/v1"
    study["manifest"] |= {"model": "openai/test", "base_url": url}
    study["manifest"]["provider"] |= {"name": "openai", "base_url": url}
    archive.write_records("study.json", [study])

    cli("restore", archive.path)

    with target.database.read() as transaction, pytest.raises(InputError, match="belongs to"):
        find_credentials(load_manifest(transaction, 1))

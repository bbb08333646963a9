import hashlib
import json
from itertools import count
from zipfile import ZIP_DEFLATED, ZipFile

import pytest


class ArchiveFile:
    def __init__(self, path):
        self.path = path

    def read_files(self):
        with ZipFile(self.path) as zip_file:
            return {name: zip_file.read(name) for name in zip_file.namelist()}

    def read_records(self, name):
        return [json.loads(line) for line in self.read_files()[name].splitlines()]

    def write_files(self, files):
        with ZipFile(self.path, "w", ZIP_DEFLATED) as zip_file:
            for name, content in files.items():
                zip_file.writestr(name, content)

    def write_records(self, name, records):
        """Replace a file, and update its checksum."""
        content = "".join(f"{json.dumps(record)}\n" for record in records).encode()
        (index,) = self.read_records("archive.json")
        index["sha256"][name] = hashlib.sha256(content).hexdigest()
        self.write_files(self.read_files() | {"archive.json": json.dumps(index), name: content})


@pytest.fixture
def write_archive(cli, tmp_path):
    def archive_run(run_name="pilot", *options):
        result = cli("archive", run_name, "-o", path := tmp_path / "run.zip", *options)
        assert result.status == 0, result.err
        return ArchiveFile(path)

    return archive_run


@pytest.fixture
def switch_store(tmp_path, monkeypatch):
    """Make later commands use an empty SQLite store, or the one at the given URL."""
    numbers = count()

    def set_url(url=None):
        url = url or f"sqlite:///{tmp_path / f'other-{next(numbers)}.db'}"
        monkeypatch.setenv("DOXA_DATABASE_URL", url)
        return url

    return set_url

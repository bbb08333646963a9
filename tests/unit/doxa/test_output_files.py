import codecs

import pytest

from doxa.output_files import reject_existing_files, write_files
from doxa_core.errors import InputError


def test_only_non_ascii_csv_files_get_a_byte_order_mark(tmp_path):
    text_by_name = {"ascii.csv": "cafe", "accented.csv": "café", "accented.toml": "café"}

    write_files(tmp_path / "new" / "study", text_by_name)

    paths = (tmp_path / "new" / "study").iterdir()
    marked_names = [path.name for path in paths if path.read_bytes().startswith(codecs.BOM_UTF8)]
    assert marked_names == ["accented.csv"]


def test_output_directory_that_is_a_file_is_rejected(tmp_path):
    (path := tmp_path / "study").touch()

    with pytest.raises(InputError, match="cannot be created") as raised:
        write_files(path, {"bank.csv": ""})

    assert raised.value.path == path


def test_existing_file_is_reported_with_its_path(tmp_path):
    (tmp_path / "bank.toml").touch()
    reject_existing_files(tmp_path, ["bank.csv"], "Move it.")

    with pytest.raises(InputError, match=r"Move it\.") as raised:
        reject_existing_files(tmp_path, ["bank.csv", "bank.toml"], "Move it.")

    assert raised.value.path == tmp_path / "bank.toml"

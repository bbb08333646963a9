import pytest

from doxa_core.formats.study_loader import read_study
from testkit.paths import require_real_data


@pytest.fixture(scope="session")
def shared_data():
    return require_real_data()


class ImportOutput:
    """The output of `doxa import`, loaded as a run would load it."""

    def __init__(self, directory, warnings):
        self.directory, self.warnings = directory, warnings
        self.study = read_study(directory / "study.toml")
        self.questions = {question.key: question for question in self.study.bank.questions}
        [self.info] = self.study.bank.datasets.values()

    def read_text(self, name):
        return (self.directory / name).read_text("utf-8")


@pytest.fixture
def run_import(cli, tmp_path_factory):
    def run_command(*arguments):
        directory = tmp_path_factory.mktemp("imported")
        finished = cli("import", *arguments, "-o", directory)
        assert finished.status == 0, finished.err
        return ImportOutput(directory, finished.err)

    return run_command


@pytest.fixture
def get_import_error(cli, tmp_path):
    def run_command(*arguments):
        finished = cli("import", *arguments, "-o", tmp_path / "refused")
        assert finished.status == 2
        assert not (tmp_path / "refused").exists()
        return finished.err

    return run_command


@pytest.fixture
def write_file(tmp_path):
    def write_text(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write_text

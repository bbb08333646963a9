"""Doxa installs outside its checkout, and works there."""

import json
import subprocess
import sys

import pytest

from testkit.paths import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def run_command(*command, cwd=None):
    completed = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stdout + completed.stderr
    return completed.stdout


def build_wheel(directory):
    run_command(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", directory, ROOT)
    return next(directory.glob("doxa-*.whl"))


def get_repository_url(directory):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("get_requirement", [build_wheel, get_repository_url])
def test_an_install_can_start_a_study_run_it_and_report_on_it(tmp_path, get_requirement):
    run_command(sys.executable, "-m", "venv", tmp_path / "venv")
    bin_directory, work_directory = tmp_path / "venv/bin", tmp_path / "work"
    run_command(
        bin_directory / "pip", "install", "--quiet", "--no-compile", get_requirement(tmp_path)
    )
    work_directory.mkdir()

    run_command(bin_directory / "doxa", "init", cwd=work_directory)
    stdout = run_command(bin_directory / "doxa", "run", "study.toml", "--json", cwd=work_directory)
    run_command(
        bin_directory / "doxa",
        "report",
        json.loads(stdout)["run"]["id"],
        "-o",
        "report.html",
        cwd=work_directory,
    )

    assert json.loads(stdout)["run"]["status"] == "complete"
    assert "<svg" in (work_directory / "report.html").read_text(encoding="utf-8")


def test_a_clone_runs_the_demo_and_installs_its_extras(tmp_path):
    run_command("git", "clone", "--quiet", ROOT, tmp_path)

    assert "Status: complete, valid, SIMULATED" in run_command("make", "demo", cwd=tmp_path)

    run_command(
        ".venv/bin/pip", "install", "--no-compile", ".[microdata,reviews,parquet]", cwd=tmp_path
    )
    run_command(
        ".venv/bin/python",
        "-c",
        "import pyreadstat, doxa.importers.app_reviews.pipeline",
        cwd=tmp_path,
    )
    run_command(".venv/bin/doxa", "export", "gss2024", "-o", "samples.parquet", cwd=tmp_path)

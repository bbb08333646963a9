def test_starter_study_runs_unmodified(cli, simulator, tmp_path):
    assert cli("init", tmp_path / "new").status == 0
    result = cli("run", tmp_path / "new" / "study.toml", "--json").json
    assert (result["run"]["status"], result["validity"]["valid"]) == ("complete", True)


def test_init_writes_nothing_if_one_of_its_files_exists(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "personas.csv").write_text("existing")
    assert cli("init").status == 2
    assert (tmp_path / "personas.csv").read_text() == "existing"
    assert not (tmp_path / "study.toml").exists()

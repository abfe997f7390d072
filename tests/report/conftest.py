import pytest

from drainproof.cli import main


@pytest.fixture
def report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    return lambda *words: (
        main(["report", *map(str, words), "--artifacts=out"]),
        "".join(capsys.readouterr()),
    )

import pytest


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    from yaml_agent.yaml_support import Project  # it skips the test if the extra is missing

    project = Project(tmp_path.resolve(), monkeypatch, capsys)
    with project.cleanup:
        yield project

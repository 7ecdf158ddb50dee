import pytest
from click.testing import CliRunner

from bigtool.cli import main


@pytest.fixture
def bigtool(project):
    """Runs the command in the project's folder. An error that would show as a traceback fails the test."""

    def run(*arguments, exit_code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, color=True)
        assert result.exit_code == exit_code, result.output
        return result

    return run

from unittest import mock

from click.testing import CliRunner

from controlplane.cli import main


def run(*arguments, input=None, env=None):
    """A command in this process, inside the test's transaction: `.exit_code`, `.stdout`, `.stderr`."""
    with mock.patch("controlplane.config.load_env_file"):
        return CliRunner().invoke(main, list(map(str, arguments)), input, env, catch_exceptions=False)

"""Running `init` on a deployment's text, for the tests of its readers."""

import tomllib

from helpers import cli


def init_from(tmp_path, source, *flags):
    """The result of `init --from`, and the tables of the plan that it wrote, if any."""
    (tmp_path / "serve").write_bytes(source if isinstance(source, bytes) else source.encode())
    path = tmp_path / "plan.toml"
    result = cli("init", path, "--from", tmp_path / "serve", *flags)
    return result, tomllib.loads(path.read_text()) if path.exists() else None


def plan_of(tmp_path, source, *flags):
    result, plan = init_from(tmp_path, source, *flags)
    assert result.exit_code == 0, result.stderr
    return plan


def output_of(tmp_path, source):
    result, _ = init_from(tmp_path, source)
    return result.output


def refusal_of(tmp_path, source, *flags):
    result, plan = init_from(tmp_path, source, *flags)
    assert result.exit_code == 2, result.output
    assert plan is None
    return result.stderr

from click.testing import CliRunner

from paircard.cli import main
from paircard.plan import resolve_flags
from paircard_servers import Behaviour


def test_a_crash_never_exits_as_a_rejection(monkeypatch):
    monkeypatch.setattr("paircard.result.verify", lambda *_: 1 / 0)
    result = CliRunner().invoke(main, ["verify", "."])
    assert (result.exit_code, "ZeroDivisionError" in result.stderr) == (4, True)


def defaults(command):
    return (
        main.commands[command]
        .make_context(command, ["URL", "--out", "DIR"][: 3 * (command == "bench")])
        .params
    )


def test_the_defaults_in_the_help_are_the_real_ones():
    assert resolve_flags(defaults("bench")) == resolve_flags({})
    limits = {"goodput": {"ttft_ms": 1}}
    assert resolve_flags(defaults("bench") | limits) == resolve_flags(limits)
    assert (
        Behaviour(**{k: v for k, v in defaults("simulate").items() if k not in ("host", "port")})
        == Behaviour()
    )

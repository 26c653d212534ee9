"""The exceptions: commands that take too long to run here. Their arguments are parsed, and no more."""

import argparse
import os
import runpy
import sys
from importlib.util import find_spec
from itertools import dropwhile

import click
import honcho.command
import honcho.environ
import pytest
from supervisor.options import ServerOptions

from payments_worker.cli import main
from tests.support.pages import README, ROOT, command_lines, snippets, words

PAGES = [README, "contributing.md", "guarantees.md", "limits.md", "performance.md"]
SCRIPTS = [each for page in PAGES for each in snippets(page, "sh")]
# tests/acceptance starts the demo and both process managers, with commands of its own.
SCRIPTS += snippets("deployment.md", "sh")[1:]
LINES = sorted({each for line in command_lines(*SCRIPTS) for each in line.split(" && ")})


class Parsed(Exception):
    pass


def stop(*_):
    raise Parsed


def parse_module(name, arguments, monkeypatch):
    assert find_spec(name)
    # One that takes no arguments may have no parser to stop at.
    if arguments:
        parse = argparse.ArgumentParser.parse_args
        monkeypatch.setattr(argparse.ArgumentParser, "parse_args", lambda parser: stop(parse(parser)))
        monkeypatch.setattr(click.Command, "invoke", stop)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        monkeypatch.delitem(sys.modules, name, raising=False)
        with pytest.raises(Parsed):
            runpy.run_module(name, run_name="__main__")


@pytest.mark.parametrize("line", LINES, ids=lambda line: " ".join(words(line)))
def test_a_long_run_parses(line, monkeypatch):
    monkeypatch.chdir(ROOT)
    match list(dropwhile(lambda word: word in ("uv", "run", "--group", "bench") or "=" in word, words(line))):
        case ["payments-worker", "demo", *arguments]:
            main.get_command(None, "demo").make_context("demo", arguments)
        case ["pytest", *paths]:
            assert [each for each in paths if not (ROOT / each).exists()] == []
        case [".ci/run"]:
            assert os.access(".ci/run", os.X_OK)
        case ["python", "-m", name, *arguments]:
            parse_module(name, arguments, monkeypatch)
        case ["honcho", *arguments]:
            known = honcho.environ.parse_procfile((ROOT / "Procfile").read_text()).processes
            assert set(honcho.command.parser.parse_args(arguments).processes) <= set(known)
        case ["supervisord", *arguments]:
            options = ServerOptions()
            options.realize(arguments)
            assert options.process_group_configs
        case _:
            pytest.fail(f"Have a test run `{line}`. If it takes too long for that, parse it here.")

"""The page of commands: what each one's parser takes."""

import argparse
from importlib import import_module

from lastgood.cli.main import COMMANDS
from tools.reference.markdown import table


def page():
    yield "# Commands"
    yield (
        "`lastgood COMMAND --help` prints the same, and `lastgood --version` the release. "
        "Commands on a server take its [settings](settings.md)."
    )
    for name, summary in COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"lastgood.cli.commands.{name.replace('-', '_')}").add_arguments(parser)
        yield from _command(f"lastgood {name}", summary, parser)


def _command(name, summary, parser):
    yield f"## `{name}`"
    yield f"{_sentence(summary)}."
    shown = [each for each in parser._actions if each.help != argparse.SUPPRESS and each.dest != "help"]
    nested = [each for each in shown if isinstance(each, argparse._SubParsersAction)]
    if rows := [[f"`{_usage(each)}`", each.help or ""] for each in shown if each not in nested]:
        yield table(["Argument", "Meaning"], rows)
    if parser.epilog:
        yield parser.epilog
    for actions in nested:
        for each in actions._choices_actions:
            yield from _command(f"{name} {each.dest}", each.help, actions.choices[each.dest])


def _usage(action):
    value = action.metavar or "|".join(map(str, action.choices or [action.dest.upper()]))
    value = {0: "", "?": f"[{value}]", "*": f"[{value}...]", "+": f"{value}..."}.get(action.nargs, value)
    return f"{', '.join(action.option_strings)} {value}".strip()


def _sentence(text):
    return text[0].upper() + text[1:]

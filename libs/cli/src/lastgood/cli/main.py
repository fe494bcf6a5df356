"""The `lastgood` command. Only the chosen command's module is imported, so `check` starts fast."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from lastgood.chassis.processes.imports import import_for_good

COMMANDS = {
    "up": "Run every service in one process (embedded mode)",
    "check": "Read a file as a load would, with no server",
    "upload": "Create, replace or add to a source on a server",
    "export": "Write a workspace's definitions to a folder of SQL and YAML",
    "plan": "Show what applying a folder would change, with each KPI before and after",
    "apply": "Make a workspace match a folder, through the gate",
    "import-dbt": "Turn a compiled dbt project into a folder of definitions",
    "serve": "Run one service of a cluster",
    "migrate": "Bring a cluster's databases up to date",
    "wait-for-migration": "Wait until a service's database has this version's migrations",
    "verify": "Check the stored data against the promises",
    "events": "List or replay parked events",
    "backup": "Copy the whole installation, at one instant, to a folder or to S3",
    "restore": "Bring a backup back into an empty installation, of either mode",
    "reset-password": "Give someone a new password, from the server's own machine",
    "score-repairs": "Score your AI model's repairs on a set of broken steps",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="lastgood", description="A bad load never quietly changes a number."
    )
    # Finding the version takes longer than all else here.
    version = import_module("importlib.metadata").version("lastgood") if "--version" in arguments else ""
    parser.add_argument("--version", action="version", version=f"lastgood {version}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if arguments[:1] == [name]:
            module = import_for_good(f"lastgood.cli.commands.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(arguments)
    try:
        return int(args.run(args))
    except KeyboardInterrupt:
        return 130
    except PermissionError as error:
        raise SystemExit(str(error)) from None
    except BrokenPipeError:
        # A reader such as `head` has seen enough. Python would fail again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141

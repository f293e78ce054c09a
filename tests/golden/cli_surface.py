"""Describe every command and option. As a script, print those of the installed maskmap as JSON."""

import json
from enum import EnumType
from typing import get_args

import typer

from cli.main import app


def list_choices(annotation):
    """Return the values of the enum or literal in `annotation`, or an empty list if it allows any value."""
    if isinstance(annotation, EnumType):
        return [member.value for member in annotation]
    if isinstance(annotation, str):
        return [annotation]
    return [choice for argument in get_args(annotation) for choice in list_choices(argument)]


def describe_parameter(parameter):
    default = parameter.default
    return {
        "required": parameter.required,
        "is_flag": getattr(parameter, "is_flag", False),
        "is_repeatable": parameter.multiple or parameter.nargs == -1,
        "default": None if default is None else str(getattr(default, "value", default)),
        "choices": list_choices(parameter.type_descriptor.annotation),
    }


def describe_commands(command=None, command_line="maskmap"):
    """Return each command's parameters: options by their spelling, and arguments by their position."""
    command = command or typer.main.get_command(app)
    parameters = {}
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for parameter in command.params:
        if parameter in arguments:
            spellings = [f"argument {arguments.index(parameter)}"]
        else:
            spellings = [*parameter.opts, *parameter.secondary_opts]
        parameters |= dict.fromkeys(spellings, describe_parameter(parameter))
    commands = {command_line: parameters}
    for name, subcommand in getattr(command, "commands", {}).items():
        commands |= describe_commands(subcommand, f"{command_line} {name}")
    return commands


if __name__ == "__main__":
    print(json.dumps(describe_commands()))

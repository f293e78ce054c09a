"""The docs name the commands, options, settings, endpoints and files that exist."""

import re
from pathlib import Path

import pytest
import typer

from analysis.rate_repository import RateRepositoryProvider
from cli.main import app
from core.settings import Settings
from dashboard.api.app import create_api

REPOSITORY_ROOT = Path(__file__).parents[2]
PAGE_NAMES = sorted(f"docs/{path.name}" for path in REPOSITORY_ROOT.glob("docs/*.md"))
DOCUMENTS = {name: (REPOSITORY_ROOT / name).read_text() for name in ("README.md", *PAGE_NAMES)}
ALL_TEXT = "\n".join(DOCUMENTS.values())
COMMANDS = typer.main.get_command(app).commands


def test_command_reference_lists_every_command():
    assert set(re.findall(r"\| `maskmap ([\w-]+)`", DOCUMENTS["docs/commands.md"])) == set(COMMANDS)


def test_documented_settings_match_settings_fields():
    variables = {field.validation_alias or f"MASKMAP_{name.upper()}" for name, field in Settings.model_fields.items()}
    assert set(re.findall(r"\| `(MASKMAP_\w+)`", DOCUMENTS["docs/commands.md"])) == variables
    assert set(re.findall(r"MASKMAP_\w+", ALL_TEXT)) == variables


def test_examples_use_existing_options():
    examples = re.findall(r"(?:^|`)maskmap ([a-z][a-z-]*)( [a-z]+)?([^`#\n]*--[^`#\n]*)", ALL_TEXT, re.MULTILINE)
    assert len(examples) > 10
    for name, subcommand_name, arguments in examples:
        subcommands = getattr(COMMANDS[name], "commands", {})
        command = subcommands.get(subcommand_name.strip(), COMMANDS[name])
        options = {option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", arguments)) <= options | {"--help"}, name


def test_every_endpoint_is_documented():
    paths = create_api(RateRepositoryProvider(None, 10), None, None).openapi()["paths"]
    documented_paths = set(re.findall(r"(?:GET|POST) /api(/[^`?]+)", ALL_TEXT))
    assert {re.sub(r"^/audit/.*", "/audit", path) for path in paths} == documented_paths


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


@pytest.mark.parametrize("name", DOCUMENTS)
def test_relative_links_resolve(name):
    page_path = REPOSITORY_ROOT / name
    for relative_path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", DOCUMENTS[name]):
        target_path = page_path.parent / relative_path if relative_path else page_path
        assert target_path.exists(), relative_path
        assert not anchor or anchor in list_anchors(target_path), f"{relative_path}#{anchor}"


def test_source_paths_in_docs_exist():
    paths = re.findall(r"`((?:analysis|assets|cli|core|dashboard|db|etl|inference|tests)/[\w/.]*)`", ALL_TEXT)
    assert len(paths) > 20
    assert [path for path in paths if not (REPOSITORY_ROOT / path).exists()] == []


def test_readme_table_lists_every_page():
    assert sorted(re.findall(r"^\| \[.*?\]\((docs/.*?)\)", DOCUMENTS["README.md"], re.MULTILINE)) == PAGE_NAMES

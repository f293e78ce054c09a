from datetime import date
from pathlib import Path
from string import Formatter

import pytest
from babel.messages.extract import extract_from_dir

from core.i18n.translator import TRANSLATORS, get_translator

PROJECT_ROOT = Path(__file__).parents[3]
TRANSLATION_KEYWORDS = dict.fromkeys(("t", "gettext_noop", "translator", "SelectionError"))


def extract_message_ids():
    message_ids = []
    for package in ("dashboard", "analysis", "cli"):
        entries = extract_from_dir(PROJECT_ROOT / package, keywords=TRANSLATION_KEYWORDS)
        message_ids += [message_id for _, _, message_id, *_ in entries]
    return message_ids


def get_placeholders(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name}


def test_portuguese_catalog_has_exactly_the_messages_in_the_source():
    assert set(TRANSLATORS["pt"].messages) == set(extract_message_ids())


def test_translations_are_not_empty_and_keep_their_placeholders():
    for message_id, translation in TRANSLATORS["pt"].messages.items():
        assert translation, message_id
        assert get_placeholders(translation) == get_placeholders(message_id), message_id


@pytest.mark.parametrize(
    ("language_tag", "expected"),
    [
        ("en-US", ["1,234,567", "81.25%", "−3.1", "+0.0", "13 Jul 2020", "Jul 2020"]),
        ("pt-BR,pt;q=0.9", ["1.234.567", "81,25%", "−3,1", "+0,0", "13 de jul. de 2020", "jul. de 2020"]),
    ],
)
def test_numbers_and_dates_are_localised(language_tag, expected):
    t = get_translator(language_tag)
    formatted = [
        t.format_number(1234567),
        t.format_percent(0.8125, 2),
        t.format_points(-0.031),
        t.format_points(-0.0001),
        t.format_date(date(2020, 7, 13)),
        t.format_date("2020-07", "yMMM"),
    ]
    assert formatted == expected

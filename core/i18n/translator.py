"""Translate messages, and format numbers and dates, in English or Brazilian Portuguese."""

from datetime import date, datetime
from functools import lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo

from babel import Locale, dates
from babel.messages.pofile import read_po

LOCALE_DIRECTORY = Path(__file__).parent / "locales"
MINUS = "\N{MINUS SIGN}"
DASH = "\N{EN DASH}"


def gettext_noop(message: str) -> str:
    """Mark `message` for extraction without translating it."""
    return message


def _load_messages(locale_name: str) -> dict[object, str]:
    """Merge the locale's catalogs, of which there is one for each feature area."""
    messages: dict[object, str] = {}
    for catalog_path in sorted((LOCALE_DIRECTORY / locale_name).glob("*.po")):
        with catalog_path.open("rb") as stream:
            messages |= {message.id: str(message.string) for message in read_po(stream) if message.id}
    return messages


class Translator:
    """A language. Calling it translates a message, whose id is its English text, and fills in its placeholders."""

    def __init__(self, tag: str, locale_name: str, name: str) -> None:
        self.tag = tag
        self.name = name
        self.locale = Locale.parse(locale_name)
        self.messages = _load_messages(locale_name)
        # Babel's number formatting is too slow for the thousands of numbers on a page, so only its symbols are used.
        symbols = self.locale.number_symbols["latn"]
        self._decimal_separator = symbols["decimal"]
        self._group_separator = symbols["group"]
        self.separators = self._decimal_separator + self._group_separator
        self.format_date = lru_cache(4096)(self._format_date)  # a chart of a year formats every day

    def __call__(self, message: str, **values: object) -> str:
        return self.messages.get(message, message).format(**values)

    def _localize_number(self, text: str) -> str:
        return text.replace(".", self._decimal_separator).replace("_", self._group_separator).replace("-", MINUS)

    def format_number(self, number: float, decimals: int = 0) -> str:
        return self._localize_number(f"{number:_.{decimals}f}")

    def format_percent(self, fraction: float, decimals: int = 1) -> str:
        return self._localize_number(f"{fraction:.{decimals}%}")

    def format_points(self, change: float, decimals: int = 1) -> str:
        """Format a difference of two fractions as signed percentage points."""
        return self._localize_number(f"{100 * change:+z.{decimals}f}")

    def format_interval(self, low: float, high: float) -> str:
        return self._localize_number(f"{100 * low:.1f}{DASH}{high:.1%}")

    def _format_date(self, day: date | str, skeleton: str = "yMMMd") -> str:
        """Format a date, or an ISO day or month, by a CLDR `skeleton`."""
        if isinstance(day, str):
            day = date.fromisoformat(f"{day}-01" if len(day) == len("2020-07") else day)
        return str(dates.format_skeleton(skeleton, datetime(day.year, day.month, day.day), locale=self.locale))

    def format_date_range(self, start: date, end: date) -> str:
        if start == end:
            return self.format_date(end)
        start_skeleton = "MMMd" if start.year == end.year else "yMMMd"
        return f"{self.format_date(start, start_skeleton)} {DASH} {self.format_date(end)}"

    def format_datetime(self, timestamp: datetime, timezone: str) -> str:
        local_time = timestamp.astimezone(ZoneInfo(timezone))
        return f"{self.format_date(local_time.date())}, {local_time:%H:%M}"

    @staticmethod
    def format_hour_range(start_hour: int, end_hour: int) -> str:
        return f"{start_hour:02d}:00{DASH}{end_hour:02d}:59"

    def get_weekday_names(self, width: str = "abbreviated") -> list[str]:
        """Return the seven names, starting with Monday."""
        return [self.locale.days["format"][width][index].rstrip(".") for index in range(7)]

    def get_month_names(self, width: str = "abbreviated") -> list[str]:
        return [self.locale.months["format"][width][month].rstrip(".") for month in range(1, 13)]


TRANSLATORS = {"en": Translator("en", "en_GB", "English"), "pt": Translator("pt-BR", "pt_BR", "Português")}


def get_translator(language_tag: str) -> Translator:
    """Return the translator for a tag such as `pt-BR`, or for an Accept-Language header. The default is English."""
    return TRANSLATORS.get(language_tag[:2].lower(), TRANSLATORS["en"])

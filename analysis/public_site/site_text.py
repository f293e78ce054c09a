"""The site's wording, which the templates look up by key."""

from analysis.public_site.edition import MAX_PERCENT, MIN_PERCENT, ROUNDING_STEP, Edition
from core.i18n.translator import Translator


def translate_site_text(t: Translator, edition: Edition) -> dict[str, str | list[str]]:
    return {
        "site_name": t("Masks on the bus"),
        "simulated": t("Simulated data: no real passengers."),
        "period": t("Boardings of {period}", period=t.format_date_range(edition.period.start, edition.period.end)),
        "navigation": t("Sections of the site"),
        "find": t("Find my line"),
        "find_question": t("How many wear a mask on my line?"),
        "search_label": t("Line number or destination"),
        "no_match": t("No line matches. Try its number, or one word of its name."),
        "list_note": t("The share of passengers who wear a mask properly."),
        "list_pages": t("Pages of the list"),
        "ranking": t("Ranking of lines"),
        "ranking_tab": t("Compare"),
        "ranking_note": t("From the highest share to the lowest. Lines with the same share are in order of number."),
        "map": t("Map of the lines"),
        "map_tab": t("City map"),
        "map_note": t("Each route has the colour of its whole line. It says nothing about the places on the way."),
        "route": t("The line's route"),
        "share_caption": t("of passengers wear a mask properly"),
        "median": t("A typical line of the city:"),
        "withheld": t("Not enough data"),
        "withheld_note": t("Too few boardings were counted on this line to publish a figure."),
        "hours": t("Hour by hour"),
        "hours_note": t("A dash means too few boardings to publish. Differences of 10 points or less may be chance."),
        "no_hours": t("No single hour has enough boardings to publish."),
        "hour": t("Starting at"),
        "whole_day": t("Whole day"),
        "day_types": [t("Mon–Fri"), *(name.capitalize() for name in t.get_weekday_names("wide")[5:])],
        "about": t("About these figures"),
        "about_tab": t("About"),
        "about_paragraphs": [
            t(
                "A camera at the turnstile photographs each passenger, and software estimates whether a mask covers "
                "their nose and mouth. It counts people, and never identifies them."
            ),
            t(
                "The figures cover up to four weeks, and are corrected for the software's usual errors. They show "
                "what is typical, not what you will find on one trip. A holiday counts as its day of the week."
            ),
            t(
                "To protect passengers, a figure needs at least {count} boardings, has a little random noise, and is "
                "rounded to {step} points. {highest} includes all higher shares, and {lowest} all lower ones.",
                count=t.format_number(edition.min_judged_count),
                step=ROUNDING_STEP,
                highest=f"{MAX_PERCENT}%",
                lowest=f"{MIN_PERCENT}%",
            ),
            t("Masks are only one part of the risk. Crowding, open windows and the length of the trip matter too."),
        ],
        "open_data": t("Open data"),
        "lines_file": t("Rates by line"),
        "hours_file": t("Rates by line, type of day and hour"),
        "package_file": t("Description of the columns"),
    }

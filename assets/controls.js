// Functions and locale data for the Mantine controls of dashboard/components/controls.py.

function normalizeSearchText(text) {
  return text.normalize("NFD").replace(/\p{Mark}/gu, "").toLowerCase().trim();
}

window.dashMantineFunctions = {
  filterIgnoringAccents({ options, search }) {
    const query = normalizeSearchText(search);
    if (!query) return options; // each render of a closed select calls this
    return options.filter(({ label, description = "" }) => normalizeSearchText(`${label} ${description}`).includes(query));
  },

  renderOptionWithDescription({ option, checked }) {
    const label = React.createElement("b", null, option.label);
    return React.createElement("span", { className: checked ? "selected-option" : "" }, label, ` ${option.description}`);
  },
};

window.dayjs_locale_pt = (() => {
  const months = Array.from({ length: 12 }, (_, index) => new Date(2020, index, 1));
  const weekdays = Array.from({ length: 7 }, (_, index) => new Date(2020, 2, 1 + index)); // starting on a Sunday
  // One formatter for each list: creating one takes half a millisecond.
  const formatDates = (dates, options) => dates.map(Intl.DateTimeFormat("pt-BR", options).format).map((name) => name.replace(".", ""));
  return {
    name: "pt",
    months: formatDates(months, { month: "long" }),
    monthsShort: formatDates(months, { month: "short" }),
    weekdays: formatDates(weekdays, { weekday: "long" }),
    weekdaysMin: formatDates(weekdays, { weekday: "short" }),
  };
})();

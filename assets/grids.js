// Cell renderers, sorting and search for dashboard/components/grids.py. React escapes all cell text.
window.dash_clientside ??= {};

window.dash_clientside.grids = {
  async searchLines(text) {
    await maskmap.loadLibrary("rowData");
    const api = await dash_ag_grid.getApiAsync("all-lines");
    api.setGridOption("quickFilterText", normalizeSearchText(text));
  },
};

window.dashAgGridFunctions = {
  compareNullsLast(a, b, rowA, rowB, isDescending) {
    if (a === null || b === null) return ((a === null) - (b === null)) * (isDescending ? -1 : 1);
    return typeof a === "string" ? a.localeCompare(b) : a - b;
  },

  getSearchText({ colDef, value }) {
    return ["name", "route", "operator"].includes(colDef.field) ? normalizeSearchText(value) : "";
  },

  // For a grid that holds only the first rows of a table, which the server must sort.
  preserveOrder: () => 0,

  writeSortToUrl({ api, source }) {
    if (source !== "uiColumnSorted") return;
    const column = api.getColumnState().find(({ sort }) => sort);
    dash_clientside.urlState.updateParams({ sort: column?.colId, order: column?.sort });
  },
};

// The grid keeps keyboard focus on cells, so Enter on a cell activates its link.
addEventListener("keydown", ({ key, target }) => {
  if (key === "Enter" && target.matches(".ag-cell")) target.querySelector("a")?.click();
});

window.dashAgGridComponentFunctions = {
  PageLink({ value, data }) {
    return data.href ? React.createElement(maskmap.Link, { href: data.href, tabIndex: -1 }, value) : value;
  },

  RateCell({ data }) {
    return React.createElement("span", { className: "rate", style: { "--swatch": data.colour } }, data.rate_text);
  },

  // The y axis spans at least `minRange`, so that sampling noise looks flat. A null rate leaves a gap.
  Sparkline({ value: rates, data: { minRange } }) {
    const knownRates = rates.filter((rate) => rate !== null);
    const low = Math.min(...knownRates);
    const high = Math.max(...knownRates);
    const scaleX = (index) => 2 + (106 * index) / Math.max(1, rates.length - 1);
    const scaleY = (rate) => 14 - (24 * (rate - (low + high) / 2)) / Math.max(minRange, high - low);
    const commands = rates.map((rate, index) => {
      if (rate === null) return "";
      const startsSegment = (rates[index - 1] ?? null) === null;
      return `${startsSegment ? "M" : "L"}${scaleX(index)} ${scaleY(rate)}h0`;
    });
    const path = React.createElement("path", { d: commands.join("") });
    return React.createElement("svg", { className: "sparkline", width: 110, height: 28, "aria-hidden": true }, path);
  },
};

// Synchronises the controls of dashboard/components/controls.py with the query string.
window.dash_clientside ??= {};

window.dash_clientside.urlState = (() => {
  const isEqual = (a, b) => JSON.stringify(a) === JSON.stringify(b);
  const isIsoDate = (text) => /^\d{4}-\d\d-\d\d$/.test(text) && !isNaN(Date.parse(text));
  const isDateRange = ({ param }) => param.includes(",");

  // Controls also set their own values, for example on mount. Only user input may change the URL.
  let interactionPath = null;
  for (const eventType of ["pointerdown", "keydown", "click", "input"]) {
    addEventListener(eventType, ({ target }) => {
      interactionPath = target.closest?.("[class*=mantine-]") ? location.pathname : null;
    }, true);
  }
  addEventListener("popstate", () => {
    if (interactionPath !== location.pathname) interactionPath = null;
  });

  function navigate(url, { replace = false } = {}) {
    if (!url) return;
    history[replace ? "replaceState" : "pushState"]({}, "", url);
    dispatchEvent(new PopStateEvent("popstate"));
  }

  // Navigates to `baseUrl` with `params` set. An empty value removes a parameter.
  function updateParams(params, { baseUrl = "", replace = false } = {}) {
    const url = new URL(baseUrl || location.href, location.href);
    for (const [name, values] of Object.entries(params)) {
      url.searchParams.delete(name);
      for (const value of [values].flat().filter(Boolean)) url.searchParams.append(name, value);
    }
    navigate(url, { replace });
  }

  // Returns the URL's value for a control, with the type of `currentValue`.
  function getUrlValue(controlId, currentValue) {
    const { param, default: defaultValue } = controlId;
    const query = new URLSearchParams(location.search);
    if (isDateRange(controlId)) {
      const dates = param.split(",").map((name) => query.get(name));
      return dates.every(isIsoDate) ? dates : [null, null];
    }
    if (param === "hour") {
      const [start, end = start] = (query.get(param)?.match(/\d+/g) ?? defaultValue.split("-")).map(Number);
      return [start, end];
    }
    if (param === "period" && query.has("from")) return null;
    if (!Array.isArray(currentValue)) return query.get(param) || defaultValue || null;
    return query.getAll(param).flatMap((value) => (param === "by" ? value.split(",") : value));
  }

  function toQueryParams(controlId, value) {
    const { param, default: defaultValue } = controlId;
    if (isDateRange(controlId)) {
      const [startParam, endParam] = param.split(",");
      const params = { [startParam]: value[0], [endParam]: value[1] };
      return startParam === "from" ? { ...params, period: null } : params;
    }
    const text = param === "hour" ? value.join("-") : value;
    const params = { [param]: text === defaultValue ? null : text };
    if (param === "period") return { ...params, from: null, to: null };
    if (param === "play") return { ...params, frame: null };
    return params;
  }

  // A date range with only its start selected is not applied. When its calendar closes, the URL's value is restored.
  let incompleteRangeId = null;

  function restoreIncompleteRange() {
    if (!incompleteRangeId) return;
    const controlId = incompleteRangeId;
    incompleteRangeId = null;
    interactionPath = null;
    if (getControlElement(controlId)) dash_clientside.set_props(controlId, { value: getUrlValue(controlId) });
  }

  function getControlElement({ param, default: defaultValue }) {
    return document.getElementById(JSON.stringify({ default: defaultValue, param }));
  }

  function watchIncompleteRange(controlId) {
    incompleteRangeId = controlId;
    const timer = setInterval(() => {
      if (incompleteRangeId && document.querySelector(".mantine-DatePickerInput-day")) return;
      clearInterval(timer);
      restoreIncompleteRange();
    }, 100);
  }

  function readControlValues(queryString, pageInfo, currentValues) {
    return dash_clientside.callback_context.states_list[0].map(({ id }, index) => {
      const value = getUrlValue(id, currentValues[index]);
      return isEqual(value, currentValues[index] ?? null) ? dash_clientside.no_update : value;
    });
  }

  function writeControlValue() {
    const { triggered, triggered_id: controlId } = dash_clientside.callback_context;
    if (interactionPath !== location.pathname || triggered.length !== 1 || !controlId) return;
    let value = triggered[0].value ?? null;
    if (isDateRange(controlId)) {
      value = [value?.[0] ?? null, value?.[1] ?? null];
      if (value[0] && !value[1]) return watchIncompleteRange(controlId);
      if (!value[0] && incompleteRangeId) return; // Mantine empties an incomplete range when its calendar closes
      incompleteRangeId = null;
    }
    if (!isEqual(value, getUrlValue(controlId, value))) updateParams(toQueryParams(controlId, value));
  }

  return { navigate, updateParams, readControlValues, writeControlValue };
})();

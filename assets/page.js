// Behaviour that all pages share: document metadata, connection errors, buttons and file downloads.
window.dash_clientside ??= {};

window.dash_clientside.page = (() => {
  const nativeFetch = fetch.bind(window);

  // Dash ignores a failed callback, which would leave stale figures under new filters.
  async function fetchAndReportFailure(url, options) {
    const setOffline = (isOffline) => document.documentElement.classList.toggle("offline", isOffline);
    let response;
    try {
      response = await nativeFetch(url, options);
    } catch (error) {
      setOffline(true);
      throw error;
    }
    if (response.status === 401) location.reload(); // redirects to the login page, and then back
    setOffline(response.status >= 500);
    return response;
  }

  window.fetch = (url, options) => {
    const isCallback = String(url).includes("_dash-update-component");
    return (isCallback ? fetchAndReportFailure : nativeFetch)(url, options);
  };

  function saveFile(url, fileName) {
    Object.assign(document.createElement("a"), { href: url, download: fileName }).click();
  }

  // A browser does not display the error response to a download link, so formats with a row limit are fetched.
  async function downloadLimitedFormat(link) {
    const errorElement = document.getElementById("download-error");
    errorElement.textContent = "";
    link.ariaBusy = "true";
    try {
      const response = await fetchAndReportFailure(link.href);
      if (response.status === 400) errorElement.textContent = link.dataset.limitMessage;
      if (!response.ok) return;
      const [, fileName] = response.headers.get("Content-Disposition").match(/filename="(.*)"/);
      const blobUrl = URL.createObjectURL(await response.blob());
      saveFile(blobUrl, fileName);
      setTimeout(() => URL.revokeObjectURL(blobUrl), 60_000);
    } finally {
      link.ariaBusy = "false";
    }
  }

  addEventListener("click", (event) => {
    const { target } = event;
    if (target.matches(".print")) print();
    if (target.matches(".filter-toggle")) target.ariaExpanded = target.ariaExpanded !== "true";
    if (target.matches("[data-confirm]") && !confirm(target.dataset.confirm)) {
      event.preventDefault();
      event.stopPropagation();
    }
    if (target.matches("a[data-limit-message]")) {
      event.preventDefault();
      downloadLimitedFormat(target);
    }
  }, true);

  function applyPageInfo({ language, title, offlineMessage }) {
    document.documentElement.lang = language;
    document.title = title;
    document.body.dataset.offlineMessage = offlineMessage;
    return dash_clientside.no_update;
  }

  return { applyPageInfo, fetchAndReportFailure, saveFile };
})();

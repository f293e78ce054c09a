// The Audit page: labels one event at a time by keyboard, with the photos of the next events preloaded.
window.dash_clientside ??= {};

window.dash_clientside.audit = (() => {
  const POLL_INTERVAL_MS = 20_000;
  const getElement = (name) => document.getElementById(`audit-${name}`);
  const imagesByUrl = new Map();
  let queue = null; // see AnalystQueue in db/repositories/audit_assignments.py
  let lastRequest = Promise.resolve(); // requests are sent one at a time, in order
  let requestCount = 0; // sent or waiting

  function buildUrl(path) {
    localStorage.auditBrowserId ??= Math.random().toString(36).slice(2);
    return `/api/audit/${getElement("panel").dataset.audit}/${path}?browser=${localStorage.auditBrowserId}`;
  }

  function getImages({ number, photo_count: photoCount }) {
    return Array.from({ length: photoCount }, (_, index) => {
      const url = buildUrl(`${number}/${index}.jpg`);
      if (!imagesByUrl.has(url)) {
        const image = Object.assign(new Image(), { alt: getElement("panel").dataset.alt, src: url });
        image.addEventListener("load", renderQueue);
        image.addEventListener("error", () => enqueueRequest()); // detects an expired session or a closed audit
        imagesByUrl.set(url, image);
      }
      return imagesByUrl.get(url);
    });
  }

  const isLoaded = (image) => image.complete && image.naturalWidth > 0;
  const hasFailed = (image) => image.complete && image.naturalWidth === 0;

  function retryFailedImages() {
    for (const [url, image] of imagesByUrl) if (hasFailed(image)) imagesByUrl.delete(url);
    renderQueue();
  }

  function renderQueue() {
    const panel = getElement("panel");
    if (!panel || !queue) return;
    const [images = []] = queue.pending.map(getImages);
    const labelledCount = queue.item_count - queue.unlabelled_count;
    getElement("photos").replaceChildren(...images);
    getElement("photo-error").hidden = !images.some(hasFailed);
    panel.dataset.item = queue.pending[0]?.number ?? "";
    Object.assign(getElement("progress"), { value: labelledCount, max: queue.item_count || 1 });
    let status = `${labelledCount} / ${queue.item_count}`;
    if (!queue.pending.length && !requestCount) {
      status = queue.unlabelled_count ? `${status}. ${panel.dataset.waiting}` : panel.dataset.finished;
    }
    getElement("count").textContent = status;
  }

  async function sendRequest(method, url, body) {
    const options = { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const response = await dash_clientside.page.fetchAndReportFailure(url, options);
    if (!response.ok) throw response;
    return response;
  }

  // Saves a label, if one is given, and then reloads the queue. `rollBack` runs if the label was not saved.
  function enqueueRequest({ item, label, rollBack } = {}) {
    if (!getElement("panel")) return;
    const queueUrl = buildUrl("queue");
    const labelUrl = item && buildUrl(item.number);
    requestCount += 1;
    lastRequest = lastRequest.then(async () => {
      const wasFinished = queue?.unlabelled_count === 0;
      try {
        if (item) await sendRequest("PUT", labelUrl, { label }).catch((error) => (rollBack(), Promise.reject(error)));
        const storedQueue = await (await sendRequest("POST", queueUrl)).json();
        queue = requestCount === 1 || !queue ? storedQueue : mergeQueue(storedQueue);
      } catch (error) {
        if (error.status === 404 && !item) location.reload(); // the audit has been closed
      }
      requestCount -= 1;
      renderQueue();
      const isFinished = queue?.unlabelled_count === 0;
      if (getElement("panel") && (isFinished || wasFinished)) dash_clientside.set_props("audit-refresh", { data: Date.now() });
    });
  }

  // While labels are still unsaved, the local order is kept and only newly assigned items are added.
  function mergeQueue(storedQueue) {
    const knownNumbers = new Set([...queue.pending, ...queue.labelled].map(({ number }) => number));
    const newItems = storedQueue.pending.filter(({ number }) => !knownNumbers.has(number));
    return { ...storedQueue, pending: [...queue.pending, ...newItems], labelled: queue.labelled };
  }

  function moveItem(item, isLabelled) {
    const isOtherItem = ({ number }) => number !== item.number;
    queue.pending = queue.pending.filter(isOtherItem);
    queue.labelled = queue.labelled.filter(isOtherItem);
    if (isLabelled) queue.labelled.push(item);
    else queue.pending.unshift(item);
  }

  function setLabel(item, label) {
    moveItem(item, label !== null);
    enqueueRequest({ item, label, rollBack: () => moveItem(item, label === null) });
    renderQueue();
  }

  function performAction(action) {
    if (action === "brighten") return getElement("photos").classList.toggle("brightened");
    if (action === "retry") return retryFailedImages();
    if (!queue) return;
    if (action === "undo") return queue.labelled.length && setLabel(queue.labelled.at(-1), null);
    const [item] = queue.pending;
    if (!item) return;
    if (action === "skip") setLabel(item, "unsure");
    else if (getImages(item).every(isLoaded)) setLabel(item, action);
  }

  addEventListener("click", ({ target }) => {
    const button = target.closest("#audit-panel [data-action]");
    if (button) performAction(button.dataset.action);
  });

  addEventListener("keydown", ({ key, repeat, ctrlKey, metaKey, altKey }) => {
    const shortcut = key === "Backspace" ? "z" : key?.toLowerCase();
    const button = getElement("panel")?.querySelector(`[data-key="${CSS.escape(shortcut)}"]`);
    const isBrowserShortcut = altKey || ((ctrlKey || metaKey) && shortcut !== "z");
    if (button && !repeat && !isBrowserShortcut) performAction(button.dataset.action);
  });

  // Takes over the items of an analyst whose leases have expired.
  setInterval(() => queue?.unlabelled_count && !queue.pending.length && enqueueRequest(), POLL_INTERVAL_MS);

  return {
    loadQueue() {
      queue = null;
      imagesByUrl.clear();
      enqueueRequest();
      return dash_clientside.no_update;
    },
  };
})();

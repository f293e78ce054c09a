// Saves a chart card as a PNG, with its heading, legend and source line. Street tiles are omitted, since a canvas
// that contains cross-origin images cannot be exported.
(() => {
  const PIXEL_RATIO = 2;
  const TEXT_SELECTOR = ".heading :is(h2, p), .caveats p, .map-label span, .map-title, .legend span, .source span";
  const isVisible = (element) => element.checkVisibility();

  async function paintGraph(context, graph) {
    const { x, y, width, height } = graph.getBoundingClientRect();
    const image = new Image();
    image.src = await Plotly.toImage(graph, { format: "svg", width, height });
    await image.decode();
    context.drawImage(image, x, y, width, height);
  }

  function paintPath(context, element) {
    const { fill, fillOpacity, stroke, strokeOpacity, strokeWidth } = getComputedStyle(element);
    const { a, b, c, d, e, f } = element.getScreenCTM();
    const path = new Path2D(element.getAttribute("d"));
    context.save();
    context.transform(a, b, c, d, e, f);
    if (fill !== "none") Object.assign(context, { fillStyle: fill, globalAlpha: fillOpacity }).fill(path, "evenodd");
    const lineWidth = parseFloat(strokeWidth);
    if (stroke !== "none" && lineWidth) Object.assign(context, { strokeStyle: stroke, globalAlpha: strokeOpacity, lineWidth }).stroke(path);
    context.restore();
  }

  function paintBackground(context, element) {
    const { x, y, width, height } = element.getBoundingClientRect();
    context.fillStyle = getComputedStyle(element).backgroundColor;
    context.fillRect(x, y, width, height);
  }

  function paintMap(context, container) {
    const { x, y, width, height } = container.getBoundingClientRect();
    const panes = [...container.querySelectorAll(".leaflet-map-pane > .leaflet-pane")];
    paintBackground(context, container);
    context.save();
    context.beginPath();
    context.rect(x, y, width, height);
    context.clip();
    for (const pane of panes.toSorted((a, b) => a.style.zIndex - b.style.zIndex)) {
      for (const path of pane.querySelectorAll("path")) paintPath(context, path);
    }
    context.restore();
  }

  // Paints each word where the browser laid it out, which preserves line wrapping.
  function paintText(context, element) {
    const { fontWeight, fontSize, fontFamily, color, webkitTextStrokeColor, webkitTextStrokeWidth } = getComputedStyle(element);
    const lineWidth = parseFloat(webkitTextStrokeWidth);
    Object.assign(context, { font: `${fontWeight} ${fontSize} ${fontFamily}`, fillStyle: color, strokeStyle: webkitTextStrokeColor, lineWidth, lineJoin: "round" });
    for (const node of [...element.childNodes].filter(({ nodeType }) => nodeType === Node.TEXT_NODE)) {
      for (const { 0: word, index } of node.data.matchAll(/\S+/g)) {
        const range = new Range();
        range.setStart(node, index);
        range.setEnd(node, index + word.length);
        const { x, y, width } = range.getBoundingClientRect();
        const baseline = y + context.measureText(word).fontBoundingBoxAscent;
        if (lineWidth) context.strokeText(word, x, baseline, width);
        context.fillText(word, x, baseline, width);
      }
    }
  }

  async function downloadCardImage(card) {
    const findVisible = (selector) => [...card.querySelectorAll(selector)].filter(isVisible);
    const { x, y, width, height } = card.getBoundingClientRect();
    const canvas = Object.assign(document.createElement("canvas"), { width: PIXEL_RATIO * width, height: PIXEL_RATIO * height });
    const context = canvas.getContext("2d");
    context.scale(PIXEL_RATIO, PIXEL_RATIO);
    context.translate(-x, -y);
    context.fillStyle = "#fff";
    context.fillRect(x, y, width, height);
    for (const container of findVisible(".leaflet-container")) paintMap(context, container);
    for (const swatch of findVisible(".legend i")) paintBackground(context, swatch);
    for (const element of findVisible(TEXT_SELECTOR)) paintText(context, element);
    await Promise.all(findVisible(".js-plotly-plot").map((graph) => paintGraph(context, graph)));
    dash_clientside.page.saveFile(canvas.toDataURL("image/png"), `maskmap-${card.id.replace(/-card$/, "")}.png`);
  }

  addEventListener("click", ({ target }) => {
    if (target.matches(".image-download")) downloadCardImage(target.closest(".card"));
  });
})();

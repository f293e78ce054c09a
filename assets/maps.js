// Draws the map states of dashboard/figures/maps.py with Leaflet. A new state preserves the user's zoom.
window.dash_clientside ??= {};

window.dash_clientside.maps = (() => {
  const LINE_COLOUR = "#1c2733";
  const PANE_NAMES = ["land", "areas", "borders", "routes", "labels", "stops", "focus"]; // in ascending z-order
  const LABEL_CHARACTER_WIDTH = 6.2; // pixels
  const MAX_EMPHASISED_ROUTES = 12;
  const mapStates = {}; // by map name; a state can arrive before its map is mounted
  const views = {}; // by map name: the Leaflet map, its layers, and whether the user has moved it
  const featureCache = new Map();
  let isSynchronizing = false;

  async function loadFeatures(source) {
    if (typeof source !== "string") return source ?? [];
    if (!featureCache.has(source)) {
      featureCache.set(source, fetch(source).then((response) => (response.ok ? response.json() : Promise.reject(response))));
    }
    try {
      return await featureCache.get(source);
    } catch {
      featureCache.delete(source);
      return [];
    }
  }

  function createTextElement(tagName, textContent, className = "") {
    return Object.assign(document.createElement(tagName), { textContent, className });
  }

  function createLabel(position, text, kind) {
    const icon = L.divIcon({ html: createTextElement("span", text), className: `map-label ${kind}`, iconSize: [0, 0] });
    return L.marker(position, { icon, pane: kind === "name" ? "labels" : "focus", interactive: false, keyboard: false });
  }

  function registerMap(map) {
    const container = map.getContainer();
    const name = container.parentElement.id.replace(/-map$/, "");
    const view = { map, layers: {}, isMoved: false };
    views[name] = view;
    PANE_NAMES.forEach((paneName, index) => (map.createPane(paneName).style.zIndex = 410 + index));
    map.getPane("land").style.zIndex = 100; // below the street tiles
    for (const eventType of ["pointerdown", "wheel", "keydown"]) {
      container.addEventListener(eventType, () => (view.isMoved = true), { passive: true, capture: true });
    }
    const resizeObserver = new ResizeObserver(() => fitView(name));
    resizeObserver.observe(container);
    map.on("unload", () => {
      resizeObserver.disconnect();
      if (views[name] === view) delete views[name];
    });
    map.on("moveend", () => drawLabels(name));
    map.on("move zoom", () => synchronizeLinkedViews(name));
    drawMap(name);
  }

  // Resizes the map to its container, and fits it to the state's bounds unless the user has moved it.
  function fitView(name) {
    const { map, isMoved } = views[name] ?? {};
    if (!map || !mapStates[name] || !map.getContainer().clientWidth) return;
    isSynchronizing = true;
    map.invalidateSize({ animate: false });
    const movedView = getLinkedViews(name).find((view) => view.isMoved);
    if (movedView) map.setView(movedView.map.getCenter(), movedView.map.getZoom(), { animate: false });
    else if (!isMoved) map.fitBounds(mapStates[name].bounds, { animate: false, padding: [12, 12] });
    isSynchronizing = false;
  }

  function getLinkedViews(name) {
    if (!mapStates[name]?.isLinked) return [];
    const otherNames = Object.keys(views).filter((otherName) => otherName !== name && mapStates[otherName]?.isLinked);
    return otherNames.map((otherName) => views[otherName]).filter(({ map }) => map.getContainer().clientWidth);
  }

  function synchronizeLinkedViews(name) {
    if (isSynchronizing || !views[name]?.isMoved) return;
    const { map } = views[name];
    isSynchronizing = true;
    for (const view of getLinkedViews(name)) {
      view.isMoved = true;
      view.map.setView(map.getCenter(), map.getZoom(), { animate: false });
    }
    isSynchronizing = false;
  }

  // Labels the visible areas, largest first, omitting a label that is too close to an earlier one or to a marker.
  function drawLabels(name) {
    const view = views[name];
    if (!view?.labelledFeatures) return;
    const size = view.map.getSize();
    const occupiedBoxes = view.markerPositions.map((position) => ({ ...view.map.latLngToContainerPoint(position), halfWidth: 0 }));
    const labels = [];
    for (const { properties } of view.labelledFeatures) {
      const { x, y } = view.map.latLngToContainerPoint(properties.labelPosition);
      const halfWidth = (LABEL_CHARACTER_WIDTH * properties.name.length) / 2;
      const isVisible = x > halfWidth + 4 && x < size.x - halfWidth - 4 && y > 10 && y < size.y - 10;
      const overlaps = (box) => Math.abs(box.x - x) < box.halfWidth + halfWidth + 24 && Math.abs(box.y - y) < 44;
      if (!isVisible || occupiedBoxes.some(overlaps)) continue;
      occupiedBoxes.push({ x, y, halfWidth });
      labels.push(createLabel(properties.labelPosition, properties.name, "name"));
    }
    setLayer(view, "labels", labels, () => L.layerGroup(labels));
  }

  // Replaces a layer with the result of `createLayer`, unless `cacheKey` is unchanged.
  function setLayer(view, layerName, cacheKey, createLayer) {
    const current = view.layers[layerName];
    if (current && current.cacheKey === cacheKey) return current.layer;
    current?.layer.remove();
    view.layers[layerName] = { cacheKey, layer: createLayer().addTo(view.map) };
    return view.layers[layerName].layer;
  }

  function getFeatureStyle(name, { feature }) {
    const { styles, defaultStyle: [defaultColour, defaultText] } = mapStates[name];
    const featureName = feature.properties.name;
    return Object.hasOwn(styles, featureName) ? styles[featureName] : [defaultColour, featureName, defaultText];
  }

  // Shifts a tooltip so that it lies inside the map, which would otherwise clip it.
  function constrainTooltip(map) {
    const tooltip = map.getPane("tooltipPane").lastElementChild;
    if (!tooltip) return;
    tooltip.style.translate = "";
    const bounds = map.getContainer().getBoundingClientRect();
    const box = tooltip.getBoundingClientRect();
    const offsetX = Math.max(0, bounds.left - box.left) + Math.min(0, bounds.right - box.right);
    const offsetY = Math.max(0, bounds.top - box.top) + Math.min(0, bounds.bottom - box.bottom);
    tooltip.style.translate = `${offsetX}px ${offsetY}px`;
  }

  function createFeatureLayer(name, features) {
    const radius = mapStates[name].isNumbered ? 11 : 6.5;
    const layer = L.geoJSON(features, {
      pane: "areas",
      className: "area",
      pointToLayer: (_, position) => L.circleMarker(position, { pane: "stops", radius, className: "area" }),
    });
    function createTooltip(featureLayer) {
      const [, title, ...lines] = getFeatureStyle(name, featureLayer);
      const content = document.createElement("div");
      content.append(createTextElement("strong", title), ...lines.map((line) => createTextElement("div", line)));
      return content;
    }
    layer.bindTooltip(createTooltip, { sticky: true, opacity: 1 });
    layer.on("mouseover mousemove click", () => constrainTooltip(views[name].map));
    layer.on("click", ({ propagatedFrom: { feature } }) => {
      const { clickUrl, clickTargets, focus } = mapStates[name];
      if (typeof clickUrl !== "string") return;
      const target = clickTargets?.[feature.properties.name] ?? feature.properties.name;
      const isDeselected = target === focus && !clickTargets;
      dash_clientside.urlState.updateParams({ focus: isDeselected ? null : target }, { baseUrl: clickUrl });
    });
    return layer;
  }

  function drawTiles(view, { url, attribution, licence_url: licenceUrl }) {
    setLayer(view, "tiles", url, () => L.tileLayer(url));
    const credit = createTextElement(licenceUrl ? "a" : "span", attribution);
    if (licenceUrl) Object.assign(credit, { href: licenceUrl, target: "_blank", rel: "noreferrer" });
    view.attributionControl ??= L.control.attribution({ prefix: credit.outerHTML }).addTo(view.map);
  }

  function drawOutlines(view, state, { outline, labelled, routes }) {
    function setStaticLayer(layerName, cacheKey, features, pane, style) {
      setLayer(view, layerName, cacheKey, () => L.geoJSON(features, { pane, interactive: false, style: { fill: false, ...style } }));
    }
    const filterByName = (features, names) => features.filter(({ properties }) => names === true || names.includes(properties.name));
    const borders = state.showsBorders ? labelled : null;
    const routeStyle = state.routeNames?.length <= MAX_EMPHASISED_ROUTES ? { weight: 1.5, opacity: 0.7 } : { weight: 0.7, opacity: 0.25 };

    setStaticLayer("land", outline, outline, "land", { fill: true, fillColor: "#fff", fillOpacity: 1, stroke: false });
    setStaticLayer("coast", outline, outline, "borders", { color: "#7f93a5", weight: 0.8 });
    setStaticLayer("borders", borders, borders ?? [], "borders", { color: "#8793a0", weight: 0.5, opacity: 0.6 });
    setStaticLayer("routes", `${state.routes} ${state.routeNames}`, filterByName(routes, state.routeNames), "routes", { color: LINE_COLOUR, ...routeStyle });
    setStaticLayer("focus", `${state.labels} ${state.focus}`, filterByName(labelled, [state.focus]), "focus", { color: LINE_COLOUR, weight: 2.5 });
  }

  function drawFeatures(name, features) {
    const view = views[name];
    const state = mapStates[name];
    const layer = setLayer(view, "features", features, () => createFeatureLayer(name, features));
    layer.eachLayer((featureLayer) => {
      const [fillColor] = getFeatureStyle(name, featureLayer);
      const isMarker = featureLayer instanceof L.CircleMarker;
      const stroke = isMarker ? { color: LINE_COLOUR, weight: 1 } : { color: "#fff", weight: state.showsBorders ? 0 : 0.7 };
      featureLayer.setStyle({ fillColor, fillOpacity: state.tiles ? 0.7 : 1, ...stroke });
      featureLayer.getElement().dataset.name = featureLayer.feature.properties.name;
    });
    const numbered = state.isNumbered ? features : [];
    view.markerPositions = numbered.map(({ geometry }) => geometry.coordinates.toReversed());
    const numberLabels = numbered.map(({ properties }, index) => createLabel(view.markerPositions[index], properties.name, "number"));
    setLayer(view, "numbers", features, () => L.layerGroup(numberLabels));
  }

  // On a narrow screen the detail panel is below the map, so it is scrolled into view when the focus changes.
  function revealDetailPanel(view, focus) {
    if (focus === view.focus) return;
    view.focus = focus;
    if (!focus) return;
    setTimeout(() => {
      const card = document.querySelector("#detail-panel:not([hidden]) .card");
      if (card?.getBoundingClientRect().top > innerHeight - 150) card.scrollIntoView({ behavior: "smooth" });
    }, 100);
  }

  async function drawMap(name) {
    const state = mapStates[name];
    if (!state) return;
    const sources = [state.outline, state.labels, state.features, state.routes];
    const [outline, labelled, features, routes] = await Promise.all(sources.map(loadFeatures));
    const view = views[name];
    if (!view || state !== mapStates[name]) return;

    if (view.bounds !== String(state.bounds)) {
      Object.assign(view, { bounds: String(state.bounds), isMoved: false });
      fitView(name);
    }
    if (state.tiles) drawTiles(view, state.tiles);
    drawOutlines(view, state, { outline, labelled, routes });
    drawFeatures(name, features);
    view.labelledFeatures = labelled;
    drawLabels(name);

    const wrapper = view.map.getContainer().parentElement;
    wrapper.querySelector(".map-title").textContent = state.title ?? "";
    wrapper.dataset.frame = state.frame ?? "";
    wrapper.querySelectorAll(".leaflet-control-zoom a").forEach((button, index) => {
      button.title = button.ariaLabel = state.zoomTitles[index];
    });
    revealDetailPanel(view, state.focus);
  }

  L.Map.addInitHook(function () {
    this.whenReady(() => registerMap(this));
  });

  return {
    setMapState(state) {
      const name = dash_clientside.callback_context.inputs_list[0].id.map;
      mapStates[name] = state;
      drawMap(name);
      return dash_clientside.no_update;
    },
  };
})();

// Loads Plotly and AG Grid on demand, from the URLs that dashboard/document.py lists, and defines their components.
(() => {
  const MAP_TIMEOUT_MS = 10_000;
  const TRACE_TYPES = ["bar", "heatmap"]; // those of dashboard/figures/, besides Plotly's built-in "scatter"
  const { urls, preload } = JSON.parse(document.querySelector("meta[name=libraries]").content);
  const scriptPromises = new Map();
  const gridNamespace = { AgGrid };
  let LoadedAgGrid = null;

  function loadScript(src) {
    if (!scriptPromises.has(src)) {
      const { promise, resolve } = Promise.withResolvers();
      const script = Object.assign(document.createElement("script"), { src });
      script.onload = () => resolve(restoreGridNamespace());
      script.onerror = () => {
        document.documentElement.classList.add("offline");
        scriptPromises.delete(src); // the next render retries
        resolve();
      };
      scriptPromises.set(src, promise);
      document.head.append(script);
    }
    return scriptPromises.get(src);
  }

  // AG Grid's script replaces the namespace. Dash would then see another component type, and remount each grid.
  function restoreGridNamespace() {
    if (window.dash_ag_grid === gridNamespace) return;
    LoadedAgGrid = window.dash_ag_grid.AgGrid;
    window.dash_ag_grid = Object.assign(gridNamespace, window.dash_ag_grid, { AgGrid });
  }

  function loadLibrary(property) {
    return Promise.all(urls[property].map(loadScript));
  }

  // Calls Plotly's `loaders` in order until they have returned each of TRACE_TYPES. See dashboard/plotly_bundle.py.
  function selectTraceModules(loaders) {
    const missingTypes = new Set(TRACE_TYPES);
    const modules = [];
    for (const loadModule of loaders) {
      if (!missingTypes.size) break;
      modules.push(loadModule());
      missingTypes.delete(modules.at(-1).name);
    }
    return modules;
  }

  // Waits until each visible map has been drawn, so that a library competes with it for neither bandwidth nor CPU.
  async function waitForMaps() {
    const deadline = performance.now() + MAP_TIMEOUT_MS;
    const isPending = (map) => map.checkVisibility() && !("frame" in map.dataset);
    while (performance.now() < deadline && [...document.querySelectorAll(".map")].some(isPending)) {
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
  }

  // Returns whether the library of `property` is available. If not and `isNeeded`, loads it and renders again.
  function useLibrary(property, isAvailable, isNeeded = true) {
    const [isLoaded, setLoaded] = React.useState(isAvailable);
    React.useEffect(() => {
      if (isNeeded && !isLoaded) waitForMaps().then(() => loadLibrary(property)).then(() => setLoaded(isAvailable()));
    });
    return isLoaded;
  }

  function AgGrid(props) {
    const isLoaded = useLibrary("rowData", () => Boolean(LoadedAgGrid));
    // The grid suspends on its first render. React would reveal it only 300 ms later, unless it is rendered again.
    const [, renderAgain] = React.useReducer((count) => count + 1, 0);
    React.useEffect(() => {
      if (isLoaded) setTimeout(renderAgain);
    }, [isLoaded]);
    if (isLoaded) return React.createElement(LoadedAgGrid, props);
    return React.createElement("div", { style: props.style, "data-dash-is-loading": true });
  }
  AgGrid.dashRenderType = true;

  // Draws `figure` once its element has a width, and again when either changes.
  function Chart({ id, figure, config, height }) {
    const plotRef = React.useRef(null);
    const isLoaded = useLibrary("figure", () => Boolean(window.Plotly), Boolean(figure));
    const isPending = Boolean(figure) && !isLoaded;

    React.useLayoutEffect(() => {
      if (!figure || !isLoaded) return;
      const element = plotRef.current;
      let drawnWidth = 0;
      function drawFigure() {
        if (!element.clientWidth || element.clientWidth === drawnWidth) return;
        drawnWidth = element.clientWidth;
        const { data, layout } = structuredClone(figure); // Plotly modifies its arguments
        Plotly.react(element, data, { ...layout, width: drawnWidth, height: element.clientHeight }, config);
      }
      const resizeObserver = new ResizeObserver(drawFigure); // also called once for the initial size
      resizeObserver.observe(element);
      return () => resizeObserver.disconnect();
    }, [figure, config, isLoaded]);
    React.useEffect(() => {
      const element = plotRef.current;
      return () => window.Plotly?.purge(element);
    }, []);

    // With size containment, the width of the drawn figure does not keep its card from shrinking.
    const plot = React.createElement("div", { ref: plotRef, style: { height: "100%", contain: "size" } });
    return React.createElement("div", { id, style: { height }, "data-dash-is-loading": isPending || undefined }, plot);
  }

  window.dash_ag_grid = gridNamespace;
  Object.assign((window.maskmap ??= {}), { Chart, loadLibrary, selectTraceModules });
  preload.forEach(loadLibrary);
})();

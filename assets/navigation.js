// Closes the menus of dashboard/components/navigation.py, which are <details> elements.
(() => {
  const listOpenMenus = () => document.querySelectorAll("nav .menu[open]");

  for (const eventType of ["click", "focusin"]) {
    addEventListener(eventType, ({ target }) => {
      const isLinkClick = eventType === "click" && target.matches?.("a");
      for (const menu of listOpenMenus()) if (isLinkClick || !menu.contains(target)) menu.open = false;
    });
  }

  addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    for (const menu of listOpenMenus()) {
      menu.open = false;
      menu.querySelector("summary").focus();
    }
  });
})();

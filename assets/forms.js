// Reports incomplete input in a form, which Dash would submit as an empty value.
window.dash_clientside ??= {};

window.dash_clientside.forms = (() => {
  const searchTexts = new Map(); // by select id: text that was typed without choosing an option

  // Mantine clears the search text of a select on blur, so it is recorded as it is typed.
  addEventListener("input", ({ target }) => {
    if (target.matches(".form .mantine-MultiSelect-inputField")) searchTexts.set(target.id, target.value.trim());
  }, true);

  // Choosing an option by keyboard also dispatches a click. The select keeps the focus.
  addEventListener("click", ({ target }) => {
    if (target.closest("[role=option]")) searchTexts.delete(document.activeElement.id);
  }, true);

  return {
    inspectForm(clickCount) {
      if (!clickCount) return dash_clientside.no_update;
      const form = document.getElementById(dash_clientside.callback_context.triggered_id).closest(".form");
      const invalidDate = [...form.querySelectorAll("input[type=date]")].find(({ validity }) => validity.badInput);
      const select = [...form.querySelectorAll(".mantine-MultiSelect-inputField")].find(({ id }) => searchTexts.get(id));
      const unconfirmedText = select ? searchTexts.get(select.id) : "";
      if (select) dash_clientside.set_props(select.id, { searchValue: unconfirmedText });
      return { clickCount, invalidDateLabel: invalidDate?.labels[0].textContent ?? "", unconfirmedText };
    },
  };
})();

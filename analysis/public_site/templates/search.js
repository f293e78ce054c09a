// Filter the list of lines as the rider types. Without this script, the whole list is shown.
const list = document.getElementById("lines");
const queryInput = document.getElementById("query");
const searchStatus = document.getElementById("search-status");
let otherPagesRequest;

function normalizeText(text) {
  return text.normalize("NFD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
}

// A long list has several pages, whose items are added on the first search.
async function appendPageItems(link) {
  const response = await fetch(link.href);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const anchor of page.querySelectorAll("#lines a")) {
    anchor.href = new URL(anchor.getAttribute("href"), link.href);
    list.append(anchor.parentNode);
  }
}

function filterLines() {
  const words = normalizeText(queryInput.value).split(/\s+/);
  let matchCount = 0;
  for (const item of list.children) {
    const name = normalizeText(`${item.querySelector("b").textContent} ${item.querySelector("span").textContent}`);
    item.hidden = !words.every((word) => name.includes(word));
    if (!item.hidden) matchCount += 1;
  }
  searchStatus.textContent = matchCount ? "" : searchStatus.dataset.noMatch;
}

queryInput.addEventListener("input", () => {
  if (!otherPagesRequest) {
    const links = document.querySelectorAll("#list-pages a:not([aria-current])");
    otherPagesRequest = Promise.allSettled(Array.from(links, appendPageItems)).then(filterLines);
  }
  filterLines();
});
document.getElementById("search").hidden = false;

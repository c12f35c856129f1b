"use strict";

// The filters and the order live in the address, so that it can be shared, and so that Back restores them.
const FILTERS = ["framework", "mode", "verdict", "status"];

function setUpTable(form, table) {
  const rows = [...table.tBodies[0].rows];
  const headers = [...table.tHead.rows[0].cells];

  function show() {
    const state = new URLSearchParams(location.search);
    for (const name of ["search", ...FILTERS]) form.elements[name].value = state.get(name) ?? "";
    for (const row of rows) row.hidden = !admits(form.elements, row);
    form.querySelector("output").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
    const column = Math.max(headers.findIndex((header) => header.textContent === state.get("sort")), 0);
    sortBy(column, state.has("descending"));
  }

  function sortBy(column, isDescending) {
    for (const header of headers) header.ariaSort = null;
    headers[column].ariaSort = isDescending ? "descending" : "ascending";
    const sign = isDescending ? -1 : 1;
    table.tBodies[0].append(...[...rows].sort((a, b) => sign * compare(a.cells[column], b.cells[column])));
  }

  function change(values) {
    const address = new URL(location);
    for (const [name, value] of Object.entries(values)) {
      if (value) address.searchParams.set(name, value);
      else address.searchParams.delete(name);
    }
    history.replaceState(history.state, "", address);
    show();
  }

  form.addEventListener("input", ({ target }) => change({ [target.name]: target.value }));
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", () => change(Object.fromEntries(["search", ...FILTERS].map((name) => [name, ""]))));
  for (const cell of document.querySelectorAll("#matrix button")) {
    cell.addEventListener("click", () => change({ framework: cell.dataset.framework, mode: cell.dataset.mode }));
  }
  for (const header of headers) {
    header.addEventListener("click", () => {
      change({ sort: header.textContent, descending: header.ariaSort === "ascending" ? "yes" : "" });
    });
  }
  for (const event of ["pageshow", "popstate"]) addEventListener(event, show);
  show();
}

function admits(fields, row) {
  const text = `${row.textContent} ${row.dataset.words}`.toLowerCase();
  const words = fields.search.value.toLowerCase().split(/[\s#]+/);
  const has = (name) => !fields[name].value || row.dataset[name].split(" ").includes(fields[name].value);
  return FILTERS.every(has) && words.every((word) => text.includes(word));
}

function compare(a, b) {
  return "number" in a.dataset ? a.dataset.number - b.dataset.number : a.textContent.localeCompare(b.textContent);
}

// A link may hold a finding's id, an older bucket's, or the start of either.
function followAlias() {
  const name = location.hash.slice(1).toLowerCase();
  const message = document.getElementById("message");
  message.hidden = true;
  if (!name || document.querySelector(":target")) return;
  const standsFor = (id) => id === name || (name.length >= 4 && id.startsWith(name));
  const found = [...document.querySelectorAll(".bucket")].filter((one) => one.dataset.aliases.split(" ").some(standsFor));
  if (found.length === 1 && found[0].id !== name) {
    location.replace(`#${encodeURIComponent(found[0].id)}`);
  } else if (found.length !== 1) {
    message.textContent = `${found.length ? "Several buckets have" : "No bucket in this report has"} the id ${name}.`;
    message.hidden = false;
  }
}

// The overview is hidden while a bucket shows, so the browser cannot keep its position.
function keepScrollPosition() {
  let position = 0;
  document.getElementById("overview").addEventListener("click", ({ target }) => {
    if (!target.closest("a")) return;
    position = scrollY;
    history.replaceState({ position }, "");
  });
  const restore = () => document.querySelector(".bucket:target") || scrollTo(0, history.state?.position ?? position);
  addEventListener("hashchange", restore);
  addEventListener("pageshow", () => history.state && restore());
}

async function copy(button) {
  const script = button.closest("section").querySelector(".script");
  try {
    await navigator.clipboard.writeText(script.textContent);
    button.textContent = "Copied";
  } catch {
    // A page that is served over plain HTTP has no clipboard.
    getSelection().selectAllChildren(script);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected: press Ctrl-C";
  }
}

const table = document.getElementById("buckets");
if (table) setUpTable(document.getElementById("filters"), table);
keepScrollPosition();
for (const event of ["load", "hashchange"]) addEventListener(event, followAlias);
for (const button of document.querySelectorAll(".copy")) button.addEventListener("click", () => copy(button));

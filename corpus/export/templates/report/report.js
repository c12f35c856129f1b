"use strict";

function setUpFilters(form, rows) {
  const fields = form.elements;
  const apply = () => {
    const search = fields.search.value.trim().toLowerCase();
    for (const row of rows) {
      const has = (name) => !fields[name].value || row.dataset[name].split(" ").includes(fields[name].value);
      row.hidden = !(["framework", "mode", "verdict", "status"].every(has) && row.textContent.toLowerCase().includes(search));
    }
    form.querySelector("output").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
  };
  form.addEventListener("input", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", () => setTimeout(apply)); // the fields are cleared only after this event
  for (const cell of document.querySelectorAll("#matrix button")) {
    cell.addEventListener("click", () => {
      fields.framework.value = cell.dataset.framework;
      fields.mode.value = cell.dataset.mode;
      apply();
    });
  }
  apply();
}

function setUpSorting(table, rows) {
  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, column) => {
    header.addEventListener("click", () => {
      const sign = header.ariaSort === "ascending" ? -1 : 1;
      for (const other of headers) other.ariaSort = null;
      header.ariaSort = sign > 0 ? "ascending" : "descending";
      const compare = (a, b) =>
        "number" in a.dataset ? a.dataset.number - b.dataset.number : a.textContent.localeCompare(b.textContent);
      table.tBodies[0].append(...[...rows].sort((a, b) => sign * compare(a.cells[column], b.cells[column])));
    });
  });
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
if (table) {
  const rows = [...table.tBodies[0].rows];
  setUpFilters(document.getElementById("filters"), rows);
  setUpSorting(table, rows);
}
for (const button of document.querySelectorAll(".copy")) button.addEventListener("click", () => copy(button));

"use strict";

// The address holds all the state: its fragment names the view, and its query the filters and the order.
// So any view can be shared, and Back undoes each step.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const views = new Map(all(".view").map((view) => [view.id, view]));
const form = document.getElementById("filters");
const message = document.getElementById("message");
const headers = all("#list th");
const facets = all(".filter", form).map((filter) => filter.dataset.name).filter((name) => name !== "date");
const rows = all("#list tbody tr").map((element) => ({
  element,
  facets: JSON.parse(element.dataset.facets),
  days: element.dataset.days.split(" "),
  words: element.dataset.words,
  ids: idsOf(views.get(element.dataset.id)),
}));

// ---- Views

function idsOf(bucket) {
  return [bucket.id, ...`${bucket.dataset.oldIds} ${bucket.dataset.findings}`.split(" ")].filter(Boolean);
}

// A fragment may hold the id of a bucket, of a finding or of an older bucket, or the start of one, in any case.
function resolve(name) {
  if (!name) return { view: views.get(location.search ? "buckets" : "attention") };
  if (views.has(name)) return { view: views.get(name) };
  const matching = (test) => all(".bucket").flatMap((view) => idsOf(view).filter(test).map((id) => ({ view, id })));
  const exact = matching((id) => id === name);
  const found = exact.length ? exact : matching((id) => name.length >= 4 && id.startsWith(name));
  const count = new Set(found.map((one) => one.view)).size;
  if (count !== 1) {
    const who = count ? "Several buckets have" : "No bucket in this report has";
    return { view: views.get("buckets"), notice: `${who} the id ${name}. "misfuse show" looks in the whole corpus.` };
  }
  const { view, id } = found[0];
  if (id === view.dataset.shown || !view.dataset.findings.split(" ").includes(id)) return { view };
  const notice = `${id} is another finding of this bucket. This page has the graph and the reproducers of its best, `;
  return { view, notice: `${notice}${view.dataset.shown}. For those of ${id}, run "misfuse export ${id}".` };
}

function show() {
  const { view, notice } = resolve(location.hash.slice(1).toLowerCase());
  for (const other of all(".view.current")) other.classList.toggle("current", other === view);
  view.classList.add("current");
  message.textContent = notice ?? "";
  message.hidden = !notice;
  const isBucket = view.matches(".bucket");
  for (const link of all("nav a")) link.ariaCurrent = link.hash === `#${isBucket ? "buckets" : view.id}` ? "page" : null;
  document.title = `${isBucket ? `${view.id} ` : ""}${view.querySelector("h1").textContent.trim()} - misfuse`;
  if (view.id === "buckets") showTable(new URLSearchParams(location.search));
  return view;
}

// A view that is returned to gets its position and its focus back. A new one starts at its heading.
function arrive() {
  const view = show();
  const { position = 0, link } = history.state ?? {};
  const left = all("a", view).find((one) => one.dataset.link === link && link !== undefined);
  if (left) left.focus({ preventScroll: true });
  else if (!view.contains(document.activeElement)) view.querySelector("h1").focus({ preventScroll: true });
  scrollTo(0, position);
}

function rememberPlace(link) {
  history.replaceState({ ...history.state, position: scrollY, link: link?.dataset.link }, "");
}

function follow(event) {
  const link = event.target.closest("a[href^='#'], a[href^='?']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  rememberPlace(link);
  if (link.href !== location.href) history.pushState(null, "", link.href);
  else history.replaceState(null, "");
  arrive();
}

// ---- The table

function showTable(query) {
  showFilters(query);
  const words = (query.get("search") ?? "").toLowerCase().split(/[\s#:,]+/).filter(Boolean);
  for (const row of rows) row.element.hidden = !admits(query, words, row);
  const count = rows.filter((row) => !row.element.hidden).length;
  form.querySelector("output").textContent = `${count} of ${rows.length}`;
  document.getElementById("nothing").hidden = count > 0;
  const column = Math.max(headers.findIndex((header) => header.textContent === query.get("sort")), 0);
  const order = query.has("descending") ? "descending" : "ascending";
  if (headers[column].ariaSort !== order) sortBy(column, order);
}

function admits(query, words, row) {
  const has = (name) => !query.has(name) || query.getAll(name).some((value) => row.facets[name].includes(value));
  const isInTime = (day) => day >= (query.get("from") || day) && day <= (query.get("to") || day);
  const mentions = (word) => row.words.includes(word) || (word.length >= 4 && row.ids.some((id) => id.startsWith(word)));
  return facets.every(has) && row.days.some(isInTime) && words.every(mentions);
}

function showFilters(query) {
  for (const name of ["search", "from", "to"]) {
    const value = query.get(name) ?? "";
    if (form.elements[name].value !== value) form.elements[name].value = value;
  }
  for (const filter of all(".filter", form)) {
    const { name } = filter.dataset;
    const ends = ["from", "to"].filter((end) => query.get(end)).map((end) => `${end} ${query.get(end)}`);
    const values = name === "date" ? ends : query.getAll(name);
    filter.querySelector("b").textContent = values.length > 2 ? `${values.length} chosen` : values.join(", ");
    if (name === "date") continue;
    for (const value of values) offer(filter.querySelector("fieldset"), name, value);
    for (const box of all("input", filter)) box.checked = values.includes(box.value);
  }
}

// An address may ask for a value that no bucket has. It gets a box too, so that it can be seen and cleared.
function offer(fieldset, name, value) {
  if (all("input", fieldset).some((box) => box.value === value)) return;
  const box = Object.assign(document.createElement("input"), { type: "checkbox", name, value });
  fieldset.appendChild(document.createElement("label")).append(box, ` ${value}`);
}

function sortBy(column, order) {
  for (const header of headers) header.ariaSort = header === headers[column] ? order : null;
  const sign = order === "descending" ? -1 : 1;
  const compare = (a, b) => ("number" in a.dataset ? a.dataset.number - b.dataset.number : a.textContent.localeCompare(b.textContent));
  const sorted = rows.map((row) => row.element).sort((a, b) => sign * compare(a.cells[column], b.cells[column]));
  document.querySelector("#list tbody").append(...sorted);
}

// `values` has a list for each name. What is typed into one field makes one step for Back, and not one a key.
function change(values, typedInto) {
  const address = new URL("#buckets", location);
  for (const [name, list] of Object.entries(values)) {
    address.searchParams.delete(name);
    for (const value of list.filter(Boolean)) address.searchParams.append(name, value);
  }
  const goesOn = typedInto && history.state?.typedInto === typedInto;
  if (!goesOn) rememberPlace();
  history[goesOn ? "replaceState" : "pushState"]({ typedInto }, "", address);
  show();
}

function setUpTable() {
  form.addEventListener("input", ({ target: { name, type } }) => {
    change({ [name]: new FormData(form).getAll(name) }, type === "checkbox" ? undefined : name);
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  document.getElementById("clear").addEventListener("click", () => {
    change(Object.fromEntries(["search", "from", "to", ...facets].map((name) => [name, []])));
  });
  for (const header of headers) {
    header.addEventListener("click", () => {
      const isDescending = header.ariaSort ? header.ariaSort === "ascending" : "mostFirst" in header.dataset;
      change({ sort: [header.textContent], descending: [isDescending && "yes"] });
    });
  }
  for (const type of ["click", "focusin"]) {
    addEventListener(type, ({ target }) => {
      for (const filter of all(".filter[open]", form)) filter.open = target instanceof Node && filter.contains(target);
    });
  }
  addEventListener("keydown", ({ key }) => {
    const filter = key === "Escape" && form.querySelector(".filter[open]");
    if (!filter) return;
    filter.open = false;
    filter.querySelector("summary").focus();
  });
}

// ---- A bucket's page

async function copy(button) {
  const text = button.closest(".paste").querySelector("pre");
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    // A page that is served over plain HTTP has no clipboard.
    text.closest("details").open = true;
    getSelection().selectAllChildren(text);
    button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function setUpMap(map) {
  function choose(cell) {
    if (!cell?.matches("i")) return;
    map.querySelector(".chosen")?.classList.remove("chosen");
    cell.classList.add("chosen");
    map.nextElementSibling.textContent = cell.title;
  }
  const first = () => map.querySelector(".chosen") ?? map.querySelector(".wrong");
  map.addEventListener("click", ({ target }) => choose(target));
  map.addEventListener("focus", () => choose(first()));
  map.addEventListener("keydown", (event) => {
    const cell = first();
    if (!cell || !event.key.startsWith("Arrow") || event.altKey) return;
    event.preventDefault();
    const [row, column] = [cell.parentElement, [...cell.parentElement.children].indexOf(cell)];
    const neighbours = {
      ArrowLeft: cell.previousElementSibling,
      ArrowRight: cell.nextElementSibling,
      ArrowUp: row.previousElementSibling?.children[column],
      ArrowDown: row.nextElementSibling?.children[column],
    };
    choose(neighbours[event.key]);
  });
}

history.scrollRestoration = "manual";
all("a").forEach((link, index) => (link.dataset.link = index));
addEventListener("click", follow);
// After it has loaded, and after a fragment is typed, a browser scrolls to the fragment. These come later.
for (const type of ["popstate", "hashchange", "pageshow"]) addEventListener(type, arrive);
setUpTable();
for (const button of all(".copy")) button.addEventListener("click", () => copy(button));
all(".map").forEach(setUpMap);
show();

"use strict";
// What is on screen is made from a clean copy of the page and what the reader has done, and then only the differences
// are applied. So an update keeps the reader's selection, focus and place.
const REFRESH_MS = 3000;
const ROWS_AT_A_TIME = 100;
const collator = new Intl.Collator(undefined, { numeric: true });
const [filter, count, offline, absent] = ["filter", "count", "offline", "absent"].map((id) => document.getElementById(id));
const main = document.querySelector("main");
const print = matchMedia("print");
// By the id of a table or the key of a group.
const sorts = new Map();
const shownRows = new Map();
let source, hosts, view, printing = false, answeredAt = new Date();

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function keyOf(node) {
  const group = node.closest(".group");
  return group ? `${group.closest("section").id} ${group.dataset.key}` : node.closest("table").id;
}

function compare(a, b) {
  return (a.order ?? 0) - (b.order ?? 0) || collator.compare(a.text, b.text);
}

function markSort(table, sort) {
  for (const header of table.tHead.rows[0].cells) {
    if (header.cellIndex === sort?.column) header.setAttribute("aria-sort", sort.direction > 0 ? "ascending" : "descending");
    else header.removeAttribute("aria-sort");
  }
}

// Each column of a group: its heading says what is needed, and a cell what one host has.
function columnsOf(data) {
  const amounts = Object.entries(data.needs).map(([name, need]) => ({
    heading: `${name}${["mem", "disk"].includes(name) ? " in MiB" : ""} (needs ${need ?? "?"})`,
    fails: data.short.includes(name),
    numeric: true,
    cell: ([, offered]) => ({ text: String(offered[name] ?? "?"), order: offered[name] ?? -1 }),
  }));
  const ports = {
    heading: `ports (needs ${data.ports?.join(", ") || "any"})`,
    fails: true,
    cell: ([, , spans]) => ({ text: spans ? spans.map(([a, b]) => (a === b ? a : `${a}-${b}`)).join(", ") || "none" : "?" }),
  };
  const constraints = data.constraints.map(([field, heading]) => ({
    heading,
    fails: true,
    cell: ([name, , , attributes]) => ({
      text: /^@?hostname$/.test(field) ? name : attributes ? (Object.hasOwn(attributes, field) ? attributes[field] : "(lacks it)") : "?",
    }),
  }));
  return [{ heading: "Host", cell: ([name]) => ({ text: name }) }, ...amounts, ...(data.ports ? [ports] : []), ...constraints];
}

function hostTable(columns, rows, sort) {
  const table = element("table", "", "sortable stack");
  const head = table.createTHead().insertRow();
  for (const column of columns) {
    head.appendChild(element("th", "", column.numeric ? "n" : "")).append(element("button", column.heading));
  }
  const body = table.createTBody();
  for (const cells of rows) {
    const classes = (column) => [column.numeric && "n", column.fails && "fail"].filter(Boolean).join(" ");
    const row = body.insertRow();
    row.dataset.key = cells[0].text;
    row.append(...cells.map((cell, index) => element("td", cell.text, classes(columns[index]))));
  }
  markSort(table, sort);
  return table;
}

function sortRows(table) {
  const sort = sorts.get(table.id);
  if (!sort) return;
  const cell = (row) => ({ text: row.cells[sort.column].textContent, order: Number(row.cells[sort.column].dataset.order ?? 0) });
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort((a, b) => sort.direction * compare(cell(a), cell(b))));
  markSort(table, sort);
}

function dataOf(group) {
  return (group.data ??= JSON.parse(group.querySelector("script").textContent));
}

// The rows of a group that pass the filter.
function rowsOf(group, wanted) {
  const columns = columnsOf(dataOf(group));
  const said = [...group.querySelectorAll("summary .fail, summary .fits")].map((each) => each.textContent.replace(/needs .*/, ""));
  const all = `${group.data.words} ${said.join(" ")}`.toLowerCase().includes(wanted);
  const rows = group.data.hosts.map((number) => columns.map((column) => column.cell(hosts[number])));
  return all ? rows : rows.filter((cells) => cells.some((cell) => cell.text.toLowerCase().includes(wanted)));
}

// Lists a group's hosts if it is open, and says how many pass the filter.
function fillGroup(group, wanted, opens) {
  const [key, data] = [keyOf(group), dataOf(group)];
  const most = printing || print.matches ? Infinity : shownRows.get(key) ?? (wanted || (opens && data.hosts.length <= 12) ? ROWS_AT_A_TIME : 0);
  group.open = most > 0;
  if (!most && !wanted) return data.hosts.length;
  const sort = sorts.get(key) ?? { column: 0, direction: 1 };
  const rows = rowsOf(group, wanted).sort((a, b) => sort.direction * compare(a[sort.column], b[sort.column]));
  group.hidden = rows.length === 0;
  if (most) group.append(hostTable(columnsOf(data), rows.slice(0, most), sort));
  if (most && rows.length > most) group.append(element("button", `Show more: these are ${most} of ${rows.length}`, "more"));
  return rows.length;
}

function sectionOf(root, id) {
  return [...root.children].find((each) => each.tagName === "SECTION" && each.id === id);
}

// What the filter finds among an app's hosts and their reasons, in words. Nothing if it finds none.
function foundIn(id, wanted) {
  const groups = [...(sectionOf(source, id)?.querySelectorAll(".group") ?? [])];
  const found = groups.map((group) => {
    const summary = group.querySelector("summary").querySelectorAll(".fail, .fits");
    const said = [...summary].map((each) => each.textContent).join("; ");
    const all = `${dataOf(group).words} ${said}`.toLowerCase().includes(wanted);
    const names = group.data.hosts.map((number) => hosts[number][0]).filter((name) => all || name.toLowerCase().includes(wanted));
    return names.length && `${names.length > 2 ? `${names.length} hosts` : names.join(", ")}: ${said}`;
  });
  return found.filter(Boolean).slice(0, 3).join(". ");
}

function passes(item, wanted) {
  if (`${item.textContent} ${item.dataset.words ?? ""}`.toLowerCase().includes(wanted)) return true;
  const found = item.dataset.key && foundIn(item.dataset.key, wanted);
  if (found) item.lastElementChild.append(element("div", found, "found"));
  return Boolean(found);
}

// On a narrow screen a cell shows its heading, and on paper a heading is no button.
function label(table) {
  const headings = [...table.tHead.rows[0].cells];
  for (const row of table.rows) {
    for (const cell of row.cells) cell.dataset.label = headings[cell.cellIndex].textContent;
  }
}

// A node's children by their ids or keys, or else by their kind and their number among those. Line breaks do not count.
function keyed(node) {
  const [children, counts] = [new Map(), {}];
  for (const child of [...node.childNodes]) {
    const kind = child.id || child.dataset?.key || `${child.nodeName}.${child.className ?? ""}`;
    if (child.data === "\n" && node.matches("section, tbody, ol")) child.remove();
    else children.set(`${kind} ${(counts[kind] = (counts[kind] ?? 0) + 1)}`, child);
  }
  return children;
}

// Makes `old` like `fresh`, and touches only what differs.
function morph(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) return old.data === fresh.data || (old.data = fresh.data);
  if (old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    const [before, after] = [keyed(old), keyed(fresh)];
  for (const [key, child] of before) if (!after.has(key)) child.remove();
  let next = old.firstChild;
  for (const [key, child] of after) {
    const twin = before.get(key);
    if (twin) morph(twin, child);
    if (twin && twin === next) next = next.nextSibling;
    else old.insertBefore(twin ?? child, next);
  }
}

function show() {
  const named = location.hash.slice(1);
  const wanted = filter.value.trim().toLowerCase();
  const apps = source.querySelectorAll(":scope > .app");
  const opening = named ? null : sectionOf(source, source.dataset.opens) ?? (apps.length === 1 ? apps[0] : null);
  const fresh = (sectionOf(source, named) ?? opening ?? source.querySelector("section")).cloneNode(true);
  fresh.querySelectorAll("table.sortable[id]").forEach(sortRows);
  const groups = [...fresh.querySelectorAll(".group")];
  const items = [...fresh.querySelectorAll(".filtered tbody tr, .rooms > div, .lanes > div")];
  for (const item of items) item.hidden = !passes(item, wanted);
  const passing = groups.reduce((sum, group) => sum + fillGroup(group, wanted, groups.length <= 3), items.filter((item) => !item.hidden).length);
  count.value = wanted ? `${passing} of ${groups.reduce((sum, group) => sum + group.data.hosts.length, items.length)}` : "";
  absent.hidden = !named.startsWith("app:") || fresh.id === named;
  absent.textContent = absent.hidden ? "" : "The linked app is not in this report.";
  fresh.querySelectorAll("table").forEach(label);
  view = sectionOf(main, fresh.id) ?? main.appendChild(fresh.cloneNode(false));
  const focused = document.activeElement;
  morph(view, fresh);
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
  for (const section of main.querySelectorAll(":scope > section")) {
    if (section !== view) sectionOf(source, section.id) ? (section.hidden = true) : section.remove();
  }
}

function load(fresh) {
  source = fresh;
  hosts = JSON.parse(source.querySelector("#hosts")?.textContent ?? "[]");
  show();
}

document.addEventListener("click", (event) => {
  const [header, summary, more] = [".sortable th", ".group summary", ".more"].map((selector) => event.target.closest(selector));
  if (header) {
    const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    sorts.set(keyOf(header), { column: header.cellIndex, direction });
  } else if (summary) {
    event.preventDefault();
    shownRows.set(keyOf(summary), summary.parentElement.open ? 0 : ROWS_AT_A_TIME);
  } else if (more) {
    shownRows.set(keyOf(more), (shownRows.get(keyOf(more)) ?? ROWS_AT_A_TIME) * 4);
  } else return;
  show();
});

filter.addEventListener("input", () => {
  history.replaceState(filter.value, "");
  for (const [key, most] of shownRows) if (!most) shownRows.delete(key);
  show();
  const first = filter.value && view.querySelector(".group:not([hidden]) tbody tr, :is(.filtered tbody tr, .rooms > div, .lanes > div):not([hidden])");
  if (first) first.scrollIntoView({ block: "nearest" });
});

// Each entry of the history has its own filter. A new one keeps it if it has found hosts of that app.
window.addEventListener("hashchange", () => {
  const isNew = history.state === null;
  const wanted = filter.value.trim().toLowerCase();
  filter.value = history.state ?? (wanted && foundIn(location.hash.slice(1), wanted) ? filter.value : "");
  history.replaceState(filter.value, "");
  show();
  if (isNew) window.scrollTo(0, 0);
});

for (const [type, value] of [["beforeprint", true], ["afterprint", false]]) {
  window.addEventListener(type, () => ((printing = value), show()));
}
print.addEventListener("change", show);

async function refresh() {
  try {
    const reply = await fetch(location.pathname, { cache: "no-store", signal: AbortSignal.timeout(30000) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!reply.ok || !page.querySelector("main")) throw new Error(reply.statusText);
    // A warning that comes or goes must not move what is being read.
    const top = view.getBoundingClientRect().top;
    for (const id of ["doubts", "as-of"]) morph(document.getElementById(id), page.getElementById(id));
    offline.hidden = true;
    if (window.scrollY) window.scrollBy(0, view.getBoundingClientRect().top - top);
    load(page.querySelector("main"));
    answeredAt = new Date();
  } catch {
    offline.textContent = `logmine has not answered since ${answeredAt.toISOString().slice(0, 19).replace("T", " ")} UTC. This page is out of date.`;
    offline.hidden = false;
  }
  setTimeout(refresh, REFRESH_MS);
}

filter.parentElement.hidden = false;
filter.value = history.state ?? "";
history.replaceState(filter.value, "");
load(main.cloneNode(true));
if ("live" in document.body.dataset) setTimeout(refresh, REFRESH_MS);

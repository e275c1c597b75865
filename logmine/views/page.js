"use strict";
const REFRESH_MS = 3000;
const ROWS_AT_A_TIME = 100;
const collator = new Intl.Collator(undefined, { numeric: true });
const filter = document.getElementById("filter");
// What the reader has done, by the id of a table or the key of a group. It outlives each update.
const sorts = new Map();
const shownRows = new Map();
let hosts, view;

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
    heading: `${name} (needs ${need ?? "?"})`,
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
  const table = element("table", "", "sortable");
  const head = table.createTHead().insertRow();
  for (const column of columns) {
    head.appendChild(element("th", "", column.numeric ? "n" : "")).append(element("button", column.heading));
  }
  const body = table.createTBody();
  for (const cells of rows) {
    const classes = (column) => [column.numeric && "n", column.fails && "fail"].filter(Boolean).join(" ");
    body.insertRow().append(...cells.map((cell, index) => element("td", cell.text, classes(columns[index]))));
  }
  markSort(table, sort);
  return table;
}

// Lists a group's hosts if it is open, and says how many pass the filter.
function fillGroup(group, wanted) {
  const key = keyOf(group);
  const data = (group.data ??= JSON.parse(group.querySelector("script").textContent));
  const open = shownRows.has(key) ? shownRows.get(key) > 0 : Boolean(wanted) || view.querySelectorAll(".group").length <= 3 && data.hosts.length <= 12;
  group.querySelectorAll("table, .more").forEach((old) => old.remove());
  group.open = open;
  group.hidden = false;
  if (!open && !wanted) return data.hosts.length;
  const columns = columnsOf(data);
  const said = [data.words, ...[...group.querySelectorAll("summary .fail")].map((each) => each.textContent.replace(/needs .*/, ""))];
  const all = said.join(" ").toLowerCase().includes(wanted);
  const sort = sorts.get(key) ?? { column: 0, direction: 1 };
  const rows = data.hosts
    .map((number) => columns.map((column) => column.cell(hosts[number])))
    .filter((cells) => all || cells.some((cell) => cell.text.toLowerCase().includes(wanted)))
    .sort((a, b) => sort.direction * compare(a[sort.column], b[sort.column]));
  group.hidden = rows.length === 0;
  if (open) {
    const most = shownRows.get(key) ?? ROWS_AT_A_TIME;
    group.append(hostTable(columns, rows.slice(0, most), sort));
    if (rows.length > most) group.append(element("button", `Show more of ${rows.length}`, "more"));
  }
  return rows.length;
}

function sortRows(table) {
  const sort = sorts.get(table.id);
  if (!sort) return;
  const cell = (row) => ({ text: row.cells[sort.column].textContent, order: Number(row.cells[sort.column].dataset.order ?? 0) });
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort((a, b) => sort.direction * compare(cell(a), cell(b))));
  markSort(table, sort);
}

function show() {
  const sections = [...document.querySelectorAll("main > section")];
  const apps = sections.filter((section) => section.classList.contains("app"));
  const named = location.hash.slice(1);
  const wanted = filter.value.trim().toLowerCase();
  view = sections.find((section) => section.id === named) ?? (!named && apps.length === 1 ? apps[0] : sections[0]);
  for (const section of sections) section.hidden = section !== view;
  view.querySelectorAll("table.sortable[id]").forEach(sortRows);
  const groups = [...view.querySelectorAll(".group")];
  const items = [...view.querySelectorAll("#apps tbody tr, .rooms > div")];
  for (const item of items) item.hidden = !`${item.textContent} ${item.title}`.toLowerCase().includes(wanted);
  const passing = groups.reduce((sum, group) => sum + fillGroup(group, wanted), items.filter((item) => !item.hidden).length);
  const total = groups.reduce((sum, group) => sum + group.data.hosts.length, items.length);
  const output = view.querySelector("output");
  const missing = named.startsWith("app:") && view.id !== named ? "The linked app is not in this report." : "";
  if (output) output.value = wanted ? `${passing} of ${total}` : missing;
}

function load() {
  hosts = JSON.parse(document.getElementById("hosts").textContent);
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
  keepingPlace(show);
});
filter.addEventListener("input", show);
window.addEventListener("hashchange", () => {
  filter.value = "";
  show();
  window.scrollTo(0, 0);
});

function keepingPlace(change) {
  const focusable = () => [...view.querySelectorAll("a, button, summary")];
  const [top, focused] = [window.scrollY, focusable().indexOf(document.activeElement)];
  change();
  focusable()[focused]?.focus({ preventScroll: true });
  window.scrollTo(0, top);
}

async function refresh() {
  const offline = document.getElementById("offline");
  try {
    if (!document.hidden && getSelection().isCollapsed) {
      const reply = await fetch(location.pathname, { cache: "no-store", signal: AbortSignal.timeout(30000) });
      const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
      if (!reply.ok || !fresh) throw new Error(reply.statusText);
      keepingPlace(() => {
        document.querySelector("main").replaceWith(fresh);
        load();
      });
      offline.hidden = true;
    }
  } catch {
    if (offline.hidden) offline.textContent = `logmine has not answered since ${new Date().toLocaleTimeString()}. This page is out of date.`;
    offline.hidden = false;
  }
  setTimeout(refresh, REFRESH_MS);
}

filter.hidden = false;
load();
if ("live" in document.body.dataset) setTimeout(refresh, REFRESH_MS);

// Lists and tables. The filter and the sorting work on all rows, however few are on screen.

const FOUND_AT_A_TIME = 200;
const collator = new Intl.Collator(undefined, { numeric: true });
// By the key of a list or of a group of hosts.
const sorts = new Map();
const shownRows = new Map();

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function compare(a, b) {
  return (a.order ?? 0) - (b.order ?? 0) || collator.compare(a.text, b.text);
}

function markSort(table, sort) {
  table.tHead.rows[0].cells[sort.column].setAttribute("aria-sort", sort.direction > 0 ? "ascending" : "descending");
}

// Says that a list is cut short, with a button that shows more of it.
function restOf(key, shown, all) {
  const rest = element("p", `These are the first ${shown} of ${all.toLocaleString("en")}. `, "rest muted");
  Object.assign(rest.appendChild(element("button", "Show more", "more")).dataset, { of: key, shown });
  return rest;
}

// Takes the rows out of each list of a page, and returns them by the list's key.
function takeRows(page) {
  const lists = new Map();
  for (const list of page.querySelectorAll("[data-list]")) {
    const rows = [...list.children].flatMap((row) => (row.content ? [...row.content.children] : row));
    lists.set(list.dataset.list, rows);
    list.replaceChildren();
  }
  return lists;
}

function wordsOf(row) {
  const parts = [...row.children].map((part) => part.textContent);
  return (row.words ??= [...parts, row.dataset.words ?? ""].join(" ").toLowerCase());
}

// Fills a list with the rows that pass the filter, and returns how many do. `alsoFound` can say why else one passes.
function fillList(list, rows, wanted, alsoFound) {
  const [key, table] = [list.dataset.list, list.closest("table")];
  const found = new Map();
  const passing = rows.filter((row) => wordsOf(row).includes(wanted) || found.set(row, alsoFound(row)).get(row));
  const sort = sorts.get(key);
  if (sort) {
    const cellOf = (row) => ({ text: row.cells[sort.column].textContent, order: Number(row.cells[sort.column].dataset.order ?? 0) });
    const cells = new Map(passing.map((row) => [row, cellOf(row)]));
    passing.sort((a, b) => sort.direction * compare(cells.get(a), cells.get(b)));
    markSort(table, sort);
  }
  const most = shownRows.get(key) ?? Math.max(list.dataset.most ?? Infinity, wanted ? FOUND_AT_A_TIME : 0);
  for (const row of passing.slice(0, most)) {
    const copy = list.appendChild(document.importNode(row, true));
    if (found.has(row)) copy.lastElementChild.append(element("div", found.get(row), "found"));
  }
  if (passing.length > most) (table ?? list).after(restOf(key, most, passing.length));
  return passing.length;
}

// On a narrow screen a cell shows its heading, and on paper a heading is no button.
function label(table) {
  const headings = [...table.tHead.rows[0].cells];
  for (const row of table.rows) {
    for (const cell of row.cells) cell.dataset.label = headings[cell.cellIndex].textContent;
  }
}

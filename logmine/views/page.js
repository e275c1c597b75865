"use strict";
const collator = new Intl.Collator(undefined, { numeric: true });

function compare(a, b) {
  const byNumber = Number(a.dataset.order ?? 0) - Number(b.dataset.order ?? 0);
  return byNumber || collator.compare(a.textContent, b.textContent);
}

for (const header of document.querySelectorAll(".sortable th")) {
  header.addEventListener("click", () => {
    const body = header.closest("table").tBodies[0];
    const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of header.parentElement.children) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", direction === 1 ? "ascending" : "descending");
    const column = header.cellIndex;
    body.append(...[...body.rows].sort((a, b) => direction * compare(a.cells[column], b.cells[column])));
  });
}

for (const hosts of document.querySelectorAll(".hosts")) {
  hosts.querySelector("input").addEventListener("input", (event) => {
    const wanted = event.target.value.trim().toLowerCase();
    const rows = [...hosts.querySelector("tbody").rows];
    for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
    const shown = rows.filter((row) => !row.hidden).length;
    hosts.querySelector("output").value = wanted ? `${shown} of ${rows.length} hosts` : "";
  });
}

// Shows one section at a time. It is made from a clean copy of the page and from what the reader has done.

const [filter, count, filtered, absent] = ["filter", "count", "filtered", "absent"].map((id) => document.getElementById(id));
const main = document.querySelector("main");
const print = matchMedia("print");
// `shown` is the newest copy of the page, unless that lacks the section which is being read.
let newest, shown, view;
let printing = false;

function clock(time) {
  return `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
}

// Takes the sections out of a page's main element, and returns them with their rows and hosts.
function copyOf(page) {
  const sections = [...page.querySelectorAll(":scope > section")];
  const copy = {
    ...page.dataset,
    sections: new Map(sections.map((section) => [section.id, section])),
    lists: takeRows(page),
    hosts: JSON.parse(page.querySelector("#hosts")?.textContent ?? "[]"),
    apps: sections.filter((section) => section.matches(".app")),
    at: Date.now(),
  };
  for (const section of sections) section.remove();
  return copy;
}

function wantedText() {
  return filter.value.trim().toLowerCase();
}

function foundIn(id) {
  return foundAmongHosts(shown.sections.get(id), shown.hosts, wantedText());
}

function chosenSection() {
  const named = location.hash.slice(1);
  const opening = named ? null : (shown.sections.get(shown.opens) ?? (shown.apps.length === 1 ? shown.apps[0] : null));
  return shown.sections.get(named) ?? opening ?? shown.sections.values().next().value;
}

// Fills in the rows and hosts that pass the filter, and says how many those are of all.
function fill(section) {
  const wanted = wantedText();
  let [passing, all] = [0, 0];
  for (const list of section.querySelectorAll("[data-list]")) {
    const rows = shown.lists.get(list.dataset.list);
    if (list.closest(".unfiltered")) {
      fillList(list, rows, "");
    } else {
      passing += fillList(list, rows, wanted, (row) => foundIn(row.dataset.key));
      all += rows.length;
    }
  }
  const groups = section.querySelectorAll(".group");
  for (const group of groups) {
    passing += fillGroup(group, shown.hosts, wanted, { opens: groups.length <= 3, inFull: printing || print.matches });
    all += dataOf(group).hosts.length;
  }
  section.querySelectorAll("table").forEach(label);
  count.value = wanted ? `${passing} of ${all}` : "";
  filtered.hidden = !wanted;
  filtered.textContent = `Filtered by “${filter.value.trim()}”: ${count.value} rows. The others are left out.`;
}

function show() {
  const fresh = document.importNode(chosenSection(), true);
  fill(fresh);
  const named = location.hash.slice(1);
  if (shown !== newest) absent.textContent = `This is no longer in logmine's answer. It is shown as it stood at ${clock(shown.at)}.`;
  else absent.textContent = named.startsWith("app:") && fresh.id !== named ? "The linked app is not in this report." : "";
  absent.hidden = !absent.textContent;
  if (view?.id === fresh.id) return morph(view, fresh);
  view?.remove();
  view = main.appendChild(fresh);
}

// Brings the first row that passes the filter onto the screen.
function revealMatch() {
  const first = wantedText() && view.querySelector(".group:not([hidden]) tbody tr, [data-list] > *");
  if (first) first.scrollIntoView({ block: "nearest" });
}

function copyCommand(button) {
  getSelection().selectAllChildren(button.previousElementSibling);
  // A page that is served over plain HTTP has no navigator.clipboard.
  button.textContent = document.execCommand("copy") ? "Copied" : "Ctrl+C";
}

document.addEventListener("click", (event) => {
  const [header, summary, more, copy] = [".sortable th", ".group summary", ".more", ".copy"].map((kind) => event.target.closest(kind));
  if (copy) return copyCommand(copy);
  if (header) {
    const group = header.closest(".group");
    const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    sorts.set(group ? keyOfGroup(group) : header.closest("table").id, { column: header.cellIndex, direction });
  } else if (summary) {
    event.preventDefault();
    shownRows.set(keyOfGroup(summary.parentElement), summary.parentElement.open ? 0 : HOSTS_AT_A_TIME);
  } else if (more) {
    shownRows.set(more.dataset.of, more.dataset.shown * 4);
  } else return;
  show();
});

filter.addEventListener("input", () => {
  history.replaceState({ ...history.state, filter: filter.value }, "");
  for (const [key, most] of shownRows) if (!most) shownRows.delete(key);
  show();
  revealMatch();
});

// Each entry of the history has its own filter and place. A new one keeps the filter if it has found hosts of that app.
window.addEventListener("hashchange", () => {
  const known = history.state;
  shown = newest;
  filter.value = known?.filter ?? (wantedText() && foundIn(location.hash.slice(1)) ? filter.value : "");
  history.replaceState({ ...known, filter: filter.value }, "");
  show();
  scrollTo(0, known?.top ?? 0);
  if (!known) revealMatch();
});

function notePlace() {
  history.replaceState({ ...history.state, top: scrollY }, "");
}
document.addEventListener("click", (event) => event.target.closest("a") && notePlace());
window.addEventListener("beforeunload", notePlace);

for (const [type, value] of [["beforeprint", true], ["afterprint", false]]) {
  window.addEventListener(type, () => {
    printing = value;
    show();
  });
}
print.addEventListener("change", show);

history.scrollRestoration = "manual";
filter.parentElement.hidden = false;
filter.value = history.state?.filter ?? "";
history.replaceState({ ...history.state, filter: filter.value }, "");
shown = newest = copyOf(main);
show();
// The browser first jumps to the anchor, which would hide the lines above it.
window.addEventListener("load", () => setTimeout(() => scrollTo(0, history.state.top ?? 0)));

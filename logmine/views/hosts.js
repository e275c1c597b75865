// The groups of hosts that refuse an app. A group has only numbers, which stand for rows of the page's table of hosts.

const HOSTS_AT_A_TIME = 100;
const HOSTS_OF_AN_OPEN_GROUP = 12;

function dataOf(group) {
  return (group.data ??= JSON.parse(group.querySelector("script").textContent));
}

function keyOfGroup(group) {
  return `${group.closest("section").id} ${group.dataset.key}`;
}

// Each column of a group: its heading says what is needed, and a cell what one host has.
function columnsOf(data) {
  const names = { heading: data.noun[0].toUpperCase() + data.noun.slice(1), cell: ([name]) => ({ text: name }) };
  const amounts = data.amounts.map(({ name, heading, fails }) => ({
    heading,
    fails,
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
    cell: ([name, , , attributes]) => ({ text: valueOf(field, name, attributes) }),
  }));
  return [names, ...amounts, ...(data.ports ? [ports] : []), ...constraints];
}

function valueOf(field, name, attributes) {
  if (/^@?hostname$/.test(field)) return name;
  if (!attributes) return "?";
  return Object.hasOwn(attributes, field) ? attributes[field] : "(lacks it)";
}

// What fails on these hosts, with their own figures and not those of their whole group.
function failuresOf(data, hosts) {
  const lacks = data.amounts.filter((each) => each.lack).map(({ name, lack, unit }) => {
    const figures = hosts.map(([, offered]) => offered[name]).sort((a, b) => a - b);
    return `${lack} ${[...new Set([figures[0], figures.at(-1)])].join(" to ")}${unit}`;
  });
  return [...data.alike, ...lacks];
}

// The hosts of a group that pass the filter. All do if it names what they fail on.
function hostsPassing(data, table, wanted) {
  const hosts = data.hosts.map((number) => table[number]);
  const failing = [data.words, ...data.alike, ...data.amounts.map((each) => each.lack?.replace(/needs [\d.]+/, "") ?? "")];
  if (failing.join(" ").toLowerCase().includes(wanted)) return hosts;
  const columns = columnsOf(data);
  return hosts.filter((host) => columns.some((column) => column.cell(host).text.toLowerCase().includes(wanted)));
}

function hostTable(columns, rows, sort) {
  const table = element("table", "", "sortable stack");
  const head = table.createTHead().insertRow();
  for (const column of columns) {
    head.appendChild(element("th", "", column.numeric ? "n" : "")).append(element("button", column.heading));
  }
  const body = table.createTBody();
  const classes = columns.map((column) => [column.numeric && "n", column.fails && "fail"].filter(Boolean).join(" "));
  for (const cells of rows) {
    const row = body.insertRow();
    row.dataset.key = cells[0].text;
    row.append(...cells.map((cell, index) => element("td", cell.text, classes[index])));
  }
  markSort(table, sort);
  return table;
}

// Makes a group's summary speak only of the hosts that pass the filter.
function narrowSummary(group, data, hosts) {
  const summary = group.querySelector("summary");
  const kind = summary.querySelector(".fits") ? "fits" : "fail";
  const count = element("strong", `${hosts.length} of ${summary.firstElementChild.textContent}`);
  summary.replaceChildren(count, ...failuresOf(data, hosts).flatMap((said) => [" ", element("span", said, kind)]));
}

// Lists a group's hosts if it is open, and returns how many pass the filter.
function fillGroup(group, table, wanted, { opens, inFull }) {
  const [key, data] = [keyOfGroup(group), dataOf(group)];
  // One that has opened by itself stays open, however the groups change.
  if (opens && data.hosts.length <= HOSTS_OF_AN_OPEN_GROUP && !shownRows.has(key)) shownRows.set(key, HOSTS_AT_A_TIME);
  const most = inFull ? Infinity : (shownRows.get(key) ?? (wanted ? HOSTS_AT_A_TIME : 0));
  group.open = most > 0;
  if (!most && !wanted) return data.hosts.length;
  const hosts = hostsPassing(data, table, wanted);
  group.hidden = hosts.length === 0;
  if (hosts.length && hosts.length < data.hosts.length) narrowSummary(group, data, hosts);
  const [columns, sort] = [columnsOf(data), sorts.get(key) ?? { column: 0, direction: 1 }];
  const rows = hosts.map((host) => columns.map((column) => column.cell(host)));
  rows.sort((a, b) => sort.direction * compare(a[sort.column], b[sort.column]));
  if (most) group.append(hostTable(columns, rows.slice(0, most), sort));
  if (most && rows.length > most) group.append(restOf(key, most, rows.length));
  return rows.length;
}

// What the filter finds among the hosts in an app's section, in words. Nothing if it finds none.
function foundAmongHosts(section, table, wanted) {
  const found = [...(section?.querySelectorAll(".group") ?? [])].map((group) => {
    const data = dataOf(group);
    const hosts = hostsPassing(data, table, wanted);
    const names = hosts.length > 2 ? `${hosts.length} ${data.noun}s` : hosts.map(([name]) => name).join(", ");
    return hosts.length && `${names}: ${failuresOf(data, hosts).join("; ")}`;
  });
  return found.filter(Boolean).slice(0, 3).join(". ");
}

// Keeps a served page up to date, and says when it is not.

const REFRESH_MS = 2000;
// A page that has not been confirmed for this long is out of date, even while a slow answer may still come.
const OUTDATED_MS = 8000;
const GIVE_UP_MS = 30000;
const offline = document.getElementById("offline");
let confirmedAt = Date.now();
let trouble = "";

// Gives the section that has opened by itself an address, so that it stays when apps come and go.
function pinSection() {
  if (!location.hash && (newest.apps.length || !("reading" in newest))) history.replaceState(history.state, "", `#${view.id}`);
}

function showAge() {
  const isOutdated = Boolean(trouble) || (!document.hidden && Date.now() - confirmedAt > OUTDATED_MS);
  const said = `${trouble || "logmine has not answered"} since ${clock(confirmedAt)}. This page is out of date.`;
  if (isOutdated && offline.textContent !== said) offline.textContent = said;
  if (offline.hidden === isOutdated) keepingPlace(() => (offline.hidden = !isOutdated));
  document.body.classList.toggle("outdated", isOutdated || shown !== newest);
}

function update(page, age) {
  const fresh = copyOf(page.querySelector("main"));
  if ("reading" in fresh && newest.apps.length && !("reading" in newest && fresh.sections.has(view.id))) {
    trouble = "logmine is starting again, and has confirmed nothing";
    return;
  }
  confirmedAt = fresh.at = Date.now() - age;
  trouble = age > OUTDATED_MS ? "logmine has not brought its answer up to date" : "";
  newest = fresh;
  if (fresh.sections.has(view.id)) shown = fresh;
  keepingPlace(() => {
    for (const id of ["doubts", "as-of"]) morph(document.getElementById(id), page.getElementById(id));
    show();
  });
  pinSection();
}

async function refresh() {
  try {
    const reply = await fetch(location.pathname, { cache: "no-store", signal: AbortSignal.timeout(GIVE_UP_MS) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!reply.ok || !page.querySelector("main")) throw new Error(reply.statusText);
    update(page, 1000 * Number(reply.headers.get("Age")));
  } catch {
    trouble = "logmine has not answered";
  }
  showAge();
  setTimeout(refresh, REFRESH_MS);
}

if ("live" in document.body.dataset) {
  pinSection();
  window.addEventListener("hashchange", pinSection);
  setTimeout(refresh, REFRESH_MS);
  setInterval(showAge, 1000);
}

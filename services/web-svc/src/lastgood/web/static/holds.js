// Reviewing and mending work without this. With it, rows and slow KPIs appear in place, and a row is checked as it is edited.

import { prepare } from "./page.js";

const PAUSE_MS = 250;
const KPI_PAUSE_MS = 2000;

// The server draws every part, so that nothing is drawn in two places.
async function partOf(request, selector) {
  const page = new DOMParser().parseFromString(await (await request).text(), "text/html");
  const part = page.querySelector(selector);
  if (!part) throw new Error(page.querySelector(".empty p")?.textContent ?? "Reload the page and try again.");
  prepare(part);
  return part.childNodes;
}

for (const box of document.querySelectorAll("[data-fetched]")) {
  const link = box.querySelector("a");
  box.replaceChildren(Object.assign(document.createElement("p"), { className: "caption", textContent: box.dataset.fetched || "Reading the rows…" }));
  partOf(fetch(link.href), "#part").then(
    (nodes) => box.replaceChildren(...nodes),
    () => box.replaceChildren(link),
  );
}

async function followSlowKpis(box) {
  while (box?.querySelector("[data-pending]")) {
    await new Promise((resume) => setTimeout(resume, KPI_PAUSE_MS));
    box.replaceChildren(...(await partOf(fetch(location.pathname), "#kpis")));
  }
}

followSlowKpis(document.getElementById("kpis")).catch(() => {
  for (const note of document.querySelectorAll("[data-pending] small")) note.textContent = "Reload the page to see it.";
});

async function check(row, signal) {
  const form = row.closest("form");
  const verdict = row.querySelector(".verdict");
  const fields = form.querySelectorAll(`:scope > input, #${row.id} :is(textarea, [type=hidden], :checked)`);
  const body = new URLSearchParams([...fields].map((field) => [field.name, field.value]));
  try {
    const request = fetch(`${form.getAttribute("action")}/check`, { method: "POST", body, signal });
    verdict.replaceChildren(...(await partOf(request, `#${row.id} .verdict`)));
  } catch (error) {
    if (signal.aborted) return;
    verdict.textContent = `It could not be checked. ${error.message}`;
  }
  verdict.ariaBusy = null;
}

for (const row of document.querySelectorAll(".mending")) {
  let timer, checking;
  row.addEventListener("input", () => {
    clearTimeout(timer);
    checking?.abort();
    checking = new AbortController();
    row.querySelector(".verdict").ariaBusy = "true";
    timer = setTimeout(check, PAUSE_MS, row, checking.signal);
  });
}

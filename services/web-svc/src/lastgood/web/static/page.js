import "./forms.js";
import { follow } from "./requests.js";
import { labelCells } from "./tables.js";

const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const thisYear = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

// For whatever the server has drawn.
export function prepare(within) {
  labelCells(within);
  for (const time of within.querySelectorAll("time")) {
    time.title = time.textContent;
    const at = new Date(time.dateTime);
    time.textContent = (at.getFullYear() === new Date().getFullYear() ? thisYear : localTime).format(at);
  }
}

// The server draws them again, so that nothing is drawn in two places.
async function redrawLiveParts() {
  const fresh = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
  for (const part of fresh.querySelectorAll("[data-live]")) {
    prepare(part);
    document.getElementById(part.id)?.replaceChildren(...part.childNodes);
  }
}

prepare(document);

for (const box of document.querySelectorAll("[data-job]")) {
  const jobId = box.dataset.job;
  const stays = "stay" in box.dataset;
  let drawn;
  const show = async (share, result) => {
    box.querySelector("progress").value = share;
    const [waiting, why] = [box.querySelector(".waiting"), result.waitingFor ? result.message : ""];
    if (waiting.textContent !== why) waiting.textContent = why;
    for (const { sourceId, read } of result.tables ?? []) {
      const cell = document.querySelector(`[data-read="${sourceId}"]`);
      if (cell) cell.textContent = read.toLocaleString("en");
    }
    if (stays && drawn !== JSON.stringify(result)) await redrawLiveParts();
    drawn = JSON.stringify(result);
  };
  follow(jobId, show).then((job) => (stays && job.status !== "held" ? location.reload() : location.assign(`/jobs/${jobId}`)));
}

for (const field of document.querySelectorAll("[data-own-zone]")) field.defaultValue ||= localTime.resolvedOptions().timeZone;

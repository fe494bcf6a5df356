import "./forms.js";
import { follow } from "./requests.js";

const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
for (const time of document.querySelectorAll("time")) {
  time.title = time.textContent;
  time.textContent = localTime.format(new Date(time.dateTime));
}

for (const box of document.querySelectorAll("[data-job]")) {
  const jobId = box.dataset.job;
  const show = (share, { tables = [] }) => {
    box.querySelector("progress").value = share;
    for (const { sourceId, read } of tables) {
      const cell = document.querySelector(`[data-read="${sourceId}"]`);
      if (cell) cell.textContent = read.toLocaleString("en");
    }
  };
  follow(jobId, show).then(() => location.assign(`/jobs/${jobId}`));
}

for (const field of document.querySelectorAll("[data-own-zone]")) field.value ||= localTime.resolvedOptions().timeZone;

import "./forms.js";
import { follow } from "./requests.js";

const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
for (const time of document.querySelectorAll("time")) {
  time.title = time.textContent;
  time.textContent = localTime.format(new Date(time.dateTime));
}

for (const box of document.querySelectorAll("[data-job]")) {
  const jobId = box.dataset.job;
  follow(jobId, (share) => (box.querySelector("progress").value = share)).then(() => location.assign(`/jobs/${jobId}`));
}

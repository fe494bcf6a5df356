// Forms work without this. With it, an error shows beside what was typed, and long work shows its progress.

import { showConflict } from "./conflicts.js";
import * as drafts from "./drafts.js";
import { element } from "./elements.js";
import { follow, send } from "./requests.js";

// An empty field is null, which makes the source forget that option.
function readingOptions(form) {
  const options = {};
  for (const field of form.querySelectorAll("[data-option]")) {
    const value = field.type === "checkbox" ? field.checked || "" : field.value;
    options[field.dataset.option] = value === "" ? null : field.type === "number" ? Number(value) : value;
  }
  const types = [...form.querySelectorAll("[data-type-of]")];
  if (types.length) options.types = Object.fromEntries(types.map((field) => [field.dataset.typeOf, field.value || null]));
  return JSON.stringify(options);
}

class ProgressBar {
  constructor(form) {
    this.label = element("span", { role: "status" });
    this.bar = element("progress", { ariaLabel: "Progress" });
    this.stop = element("button", { type: "button", className: "small" }, "Stop");
    this.box = element("div", { className: "progress", hidden: true }, this.label, this.bar, this.stop);
    form.append(this.box);
  }

  show(doing, share) {
    this.box.hidden = false;
    this.label.textContent = `${doing} ${Math.floor(share * 100)}%`;
    this.bar.value = share;
  }
}

const clearError = (form) => form.querySelector(":scope > .error")?.remove();

function showError(form, message) {
  clearError(form);
  form.append(element("p", { className: "error", role: "alert" }, message));
}

async function submit(form, button, progress) {
  if (form.querySelector("[data-option]")) form.elements.options.value = readingOptions(form);
  const fields = new FormData(form, button);
  const isUpload = form.enctype === "multipart/form-data";
  const upload = new AbortController();
  progress.stop.onclick = () => upload.abort();
  const answer = await send("POST", form.getAttribute("action"), isUpload ? fields : new URLSearchParams(fields), {
    signal: upload.signal,
    onProgress: isUpload && ((share) => progress.show("Uploading", share)),
  });
  if (answer.job) {
    progress.stop.onclick = () => {
      clearError(form);
      send("POST", `/jobs/${answer.job}/stop`).catch((error) => showError(form, `It hasn't been stopped. ${error.message}`));
    };
    const job = await follow(answer.job, (share) => progress.show(isUpload ? "Reading" : "Working", share));
    if (job.status === "stopped") throw new Error("Stopped. Nothing was changed.");
    if (job.error) throw new Error(job.error.message);
  }
  drafts.drop(form);
  location.assign(answer.location);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if ("plain" in form.dataset) return drafts.leaving(form);
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  clearError(form);
  form.ariaBusy = "true";
  const progress = new ProgressBar(form);
  const sent = submit(form, event.submitter, progress);
  if (event.submitter) event.submitter.disabled = true;
  try {
    await sent;
  } catch (error) {
    progress.box.remove();
    form.ariaBusy = null;
    if (event.submitter) event.submitter.disabled = false;
    // A choice that saves itself must not look saved when it wasn't.
    if (error.code === "changed_meanwhile") showConflict(form, event.submitter);
    else if (form.querySelector("[data-saves]")) form.reset();
    for (const asked of form.querySelectorAll("[data-asked-by]")) if (asked.dataset.askedBy === error.code) asked.classList.add("asked");
    showError(form, error.message);
  }
});

// A closed box changes with each arrow key or letter, so a choice made by key waits for Enter or for its button.
let keyIsDownIn;
for (const end of ["keyup", "pointerdown", "focusout"]) document.addEventListener(end, () => (keyIsDownIn = null));

const confirmationOf = (box) => box.parentNode.querySelector(":scope > .confirmation");

document.addEventListener("keydown", (event) => {
  const box = event.target;
  if (!box.matches("select[data-saves]")) return;
  keyIsDownIn = box;
  if (event.key === "Enter" && confirmationOf(box)) {
    event.preventDefault();
    box.form.requestSubmit();
  }
});

document.addEventListener("reset", ({ target }) => target.querySelector(".confirmation")?.remove());

document.addEventListener("change", ({ target }) => {
  if (target === keyIsDownIn) {
    const label = target.form.method === "post" ? "Save" : "Show";
    if (!confirmationOf(target)) target.after(element("button", { className: "small primary confirmation" }, label));
  } else if ("saves" in target.dataset) target.form.requestSubmit();
  if (target.type === "file" && target.files.length) {
    const { name } = target.files[0];
    target.closest(".drop").querySelector("strong").textContent = name;
    target.form.querySelector("[name=name]")?.setAttribute("placeholder", name.replace(/(\.[a-z][a-z0-9]*)?(\.gz)?$/i, ""));
  }
});

// A confirmation is for the request that was refused, and not for whatever the form is changed to.
document.addEventListener("input", ({ target }) => {
  if (target.closest("[data-asked-by]")) return;
  for (const asked of target.form?.querySelectorAll("[data-asked-by].asked") ?? []) {
    asked.classList.remove("asked");
    for (const box of asked.querySelectorAll(":checked")) box.checked = false;
  }
});

// A connector's or a destination's URL tells which system it is for.
const SYSTEMS = { postgres: /^postgres/i, mysql: /^(mysql|mariadb)/i, sqlite: /^sqlite/i, files: /^(s3:|file:|\/)/i, snowflake: /^snowflake/i, bigquery: /^bigquery/i };

document.addEventListener("input", ({ target }) => {
  const choice = target.name === "url" && target.form.querySelector("[data-told-by-url]");
  if (choice) choice.value = [...choice.options].find(({ value }) => SYSTEMS[value].test(target.value.trim()))?.value ?? choice.value;
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
});

// An edit that someone else overtook keeps what was typed, shows what is saved now, and can be saved over that.

import * as drafts from "./drafts.js";
import { element } from "./elements.js";

const baseOf = (form) => form?.querySelector("[data-base-of]");
const keyOf = (form) => `${form.getAttribute("action")} ${baseOf(form).dataset.baseOf}`;

// The same form as the server would draw it now. Null if what it edits is gone.
async function asSaved(form) {
  const answer = await fetch(location.href);
  if (answer.redirected || !(answer.ok || answer.status === 404)) throw new Error("The page can't be read.");
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
  return [...fresh.forms].find((each) => baseOf(each) && keyOf(each) === keyOf(form)) ?? null;
}

function forReading(saved) {
  for (const each of saved.querySelectorAll("button, [type=hidden], datalist, .actions")) each.remove();
  for (const each of saved.querySelectorAll("[id]")) each.removeAttribute("id");
  for (const each of saved.querySelectorAll("input, select")) each.disabled = true;
  for (const each of saved.querySelectorAll("textarea")) each.readOnly = true;
  const copy = element("div", { className: saved.className }, ...saved.childNodes);
  copy.classList.remove("card", "padded");
  return copy;
}

export async function showConflict(form, submitter) {
  if (!baseOf(form)) return;
  const saved = await asSaved(form).catch(() => undefined);
  if (saved === undefined) return;
  const version = saved ? baseOf(saved).value : "";
  const replace = element("button", { type: "button", className: "danger" }, "Save mine over it");
  const keep = element("button", { type: "button" }, "Discard mine");
  const box = element(
    "section",
    { className: "card padded stack conflict", ariaLabel: "Saved meanwhile" },
    element("h3", {}, saved ? "This is what is saved now" : "It has been deleted meanwhile"),
    saved ? forReading(saved) : "",
    element("div", { className: "actions" }, replace, keep),
  );
  replace.onclick = () => {
    box.remove();
    baseOf(form).value = version;
    form.requestSubmit(submitter);
  };
  keep.onclick = () => {
    drafts.drop(form);
    location.reload();
  };
  // One element takes the form's place, since the form may be a cell of a grid.
  if (!form.parentElement.matches(".contested")) {
    const both = element("div", { className: "stack contested" });
    form.replaceWith(both);
    both.append(form);
  }
  form.nextElementSibling?.remove();
  form.after(box);
  box.scrollIntoView({ block: "nearest" });
}

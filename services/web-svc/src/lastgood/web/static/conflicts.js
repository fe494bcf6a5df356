// An edit that someone else overtook keeps what was typed, shows what is saved now, and can be saved over that.

const baseOf = (form) => form?.querySelector("[data-base-of]");
const keyOf = (form) => `base ${form.getAttribute("action")} ${baseOf(form).dataset.baseOf}`;

function made(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function startFrom(form, version) {
  baseOf(form).value = version;
  sessionStorage.setItem(keyOf(form), version);
}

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
  const copy = made("div", { className: saved.className }, ...saved.childNodes);
  copy.classList.remove("card", "padded");
  return copy;
}

export async function showConflict(form, submitter) {
  if (!baseOf(form)) return;
  const saved = await asSaved(form).catch(() => undefined);
  if (saved === undefined) return;
  const version = saved ? baseOf(saved).value : "";
  const replace = made("button", { type: "button", className: "danger" }, "Save mine over it");
  const keep = made("button", { type: "button" }, "Discard mine");
  const box = made(
    "section",
    { className: "card padded stack conflict", ariaLabel: "Saved meanwhile" },
    made("h3", {}, saved ? "This is what is saved now" : "It has been deleted meanwhile"),
    saved ? forReading(saved) : "",
    made("div", { className: "actions" }, replace, keep),
  );
  replace.onclick = () => {
    box.remove();
    startFrom(form, version);
    form.requestSubmit(submitter);
  };
  keep.onclick = () => {
    form.reset();
    location.reload();
  };
  // One element takes the form's place, since the form may be a cell of a grid.
  if (!form.parentElement.matches(".contested")) {
    const both = made("div", { className: "stack contested" });
    form.replaceWith(both);
    both.append(form);
  }
  form.nextElementSibling?.remove();
  form.after(box);
  box.scrollIntoView({ block: "nearest" });
}

function isEdited(form) {
  const drawn = form.cloneNode(true);
  drawn.reset();
  const [now, then] = [form, drawn].map((each) => String(new URLSearchParams(new FormData(each))));
  return now !== then;
}

// Text that comes back into a newly drawn form, as after Back, still starts from the version that it was typed over.
const met = new WeakSet();
for (const type of ["pointerdown", "focusin", "submit"]) {
  const meet = ({ target }) => {
    const form = target.closest?.("form");
    if (!baseOf(form) || met.has(form)) return;
    met.add(form);
    startFrom(form, (isEdited(form) && sessionStorage.getItem(keyOf(form))) || baseOf(form).value);
  };
  document.addEventListener(type, meet, { capture: true });
}

// What is typed into a form is kept until it is saved, through Back, a reload, another page and a new sign-in.
//
// A draft belongs to one person, one form and the version that it started from. It is in sessionStorage, so two tabs
// don't share it, and it ends with the tab.

import { element } from "./elements.js";

const { person, posted } = document.body.dataset;
const SENT = "sent draft";
const BASE = /^(base(_.+)?|version)$/;
const SECRET_NAME = /password|secret|token|credential|url/i;
const PASSWORD_IN_URL = /:\/\/[^\s/]*:\S*@/;

const isTicked = (field) => field.type === "checkbox" || field.type === "radio";
const isSecret = (field) => ["password", "url", "file"].includes(field.type) || SECRET_NAME.test(field.name);
const valueOf = (field) => (isTicked(field) ? field.checked : field.value);
const hiddenIn = (form) => [...form.querySelectorAll(":scope > [type=hidden]:not([name=csrf])")];
const baseFields = (form) => [...form.querySelectorAll("[type=hidden]")].filter((field) => BASE.test(field.name));
const baseOf = (form) => Object.fromEntries(baseFields(form).map((field) => [field.name, field.value]));

function savedValue(field) {
  if (isTicked(field)) return field.defaultChecked;
  if (!field.options) return field.defaultValue;
  return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0])?.value ?? "";
}

// Its pages share one draft. Its fields are named for their rows, so what was typed fits them in any version.
const isPaged = (form) => form.classList.contains("paged");

// Several forms of a page can have one action, and differ only in their hidden fields.
function keyOf(form) {
  if (isPaged(form)) return JSON.stringify([person, form.getAttribute("action")]);
  const about = hiddenIn(form).filter((field) => !BASE.test(field.name)).map((field) => field.value);
  return JSON.stringify([person, location.pathname + location.search, form.getAttribute("action").split("?")[0], ...about]);
}

// By name. Fields that share one are told apart by their place, which means something only within one version.
function fieldsOf(form, base) {
  const named = new Map();
  for (const field of form.querySelectorAll("input:not([type=hidden]), select, textarea")) {
    // A choice that saves itself has no draft, and a confirmation is for one attempt.
    if (isSecret(field) || field.matches("[data-saves], [data-asked-by] *, :disabled, [readonly]")) continue;
    const name = (field.name || field.dataset.option || field.ariaLabel) + (isTicked(field) ? `=${field.value}` : "");
    named.set(name, [...(named.get(name) ?? []), field]);
  }
  const keyed = ([name, fields]) => fields.map((field, place) => [fields.length > 1 ? JSON.stringify([name, place, base]) : name, field]);
  return new Map([...named].flatMap(keyed));
}

// With storage switched off or full, forms work as they do without drafts.
function stored(key) {
  try {
    return JSON.parse(sessionStorage.getItem(key));
  } catch {
    return null;
  }
}

function store(key, value) {
  try {
    sessionStorage.removeItem(key);
    if (value) sessionStorage.setItem(key, JSON.stringify(value));
  } catch {}
}

class Draft {
  constructor(form) {
    this.form = form;
    this.key = keyOf(form);
    this.shownBase = baseOf(form);
    this.fields = fieldsOf(form, this.shownBase);
    // Text of an earlier visit whose field is gone.
    this.strays = {};
    this.otherPages = {};
    // The answer to a form shows what was typed, and not what is saved.
    this.isEcho = Boolean(posted && form.querySelector("textarea"));
  }

  keep() {
    const typed = [...this.fields].filter(([, field]) => this.isEcho || valueOf(field) !== savedValue(field));
    const safe = typed.filter(([, field]) => !PASSWORD_IN_URL.test(field.value));
    const values = { ...this.otherPages, ...this.strays, ...Object.fromEntries(safe.map(([name, field]) => [name, valueOf(field)])) };
    store(this.key, Object.keys(values).length ? { base: baseOf(this.form), values } : null);
  }

  drop() {
    store(this.key, Object.keys(this.otherPages).length ? { values: this.otherPages } : null);
  }

  restore() {
    const { base, values = {} } = stored(this.key) ?? {};
    const restored = [];
    for (const [name, value] of Object.entries(values)) {
      const field = this.fields.get(name);
      if (!field) {
        if (isPaged(this.form)) this.otherPages[name] = value;
        else if (typeof value === "string" && value.trim()) this.strays[name] = value;
      } else if (value !== savedValue(field) && (!field.options || [...field.options].some((option) => option.value === value))) {
        field[isTicked(field) ? "checked" : "value"] = value;
        field.closest("details")?.setAttribute("open", "");
        restored.push(field);
      }
    }
    if (restored.length && !isPaged(this.form)) this.startFrom(base);
    if (restored.length || Object.keys(this.strays).length) this.form.prepend(this.notice(restored));
    for (const field of restored) field.dispatchEvent(new CustomEvent("input", { bubbles: true, detail: "restored" }));
    this.keep();
  }

  startFrom(base) {
    for (const field of baseFields(this.form)) field.value = base[field.name] ?? field.value;
  }

  notice(restored) {
    const button = (label, onclick) => element("button", { type: "button", className: "small", onclick }, label);
    const words = restored.length ? ["Restored what you typed here. It isn't saved yet."] : ["What you typed here has no field any more:"];
    if (restored.length && [...this.form.querySelectorAll("input")].some(isSecret)) words.push("Passwords, URLs and files are never kept.");
    const discard = button("Discard draft", () => {
      this.drop();
      location.reload();
    });
    const notice = element("div", { className: "draft", role: "note" }, element("p", {}, words.join(" ")), discard);
    notice.append(...Object.values(this.strays).map((text) => element("pre", { className: "sql" }, text)));
    if (baseFields(this.form).every((field) => field.value === this.shownBase[field.name])) return notice;
    const newer = element("div", {}, element("p", {}, "A newer version has been saved since you typed it."));
    const goOn = button("Use mine on the newer version", () => {
      this.startFrom(this.shownBase);
      this.keep();
      newer.remove();
    });
    // A definition's form offers that when it is refused, beside what is saved now.
    if (!this.form.querySelector("[data-base-of]")) newer.append(goOn);
    notice.append(newer);
    return notice;
  }
}

const drafts = new Map();

export function drop(form) {
  drafts.get(form)?.drop();
  drafts.delete(form);
}

// The browser sends this form itself, so only the next page can tell whether it was saved.
export function leaving(form) {
  store(SENT, drafts.get(form)?.key);
}

function start() {
  if (!posted && document.querySelector(".toast") && stored(SENT)) store(stored(SENT), null);
  store(SENT, null);
  if (!person) return;
  // A reload, or coming Back, now asks for the page and doesn't send the form again.
  if (posted) history.replaceState(null, "");
  for (const form of document.querySelectorAll("form[method=post]")) {
    // The browser would put values back by position, into a page whose rows and version may have changed.
    form.setAttribute("autocomplete", "off");
    const draft = new Draft(form);
    if (!draft.fields.size) continue;
    drafts.set(form, draft);
    if (draft.isEcho) draft.keep();
    else draft.restore();
  }
}

// By then the page's other scripts are listening for input.
document.addEventListener("DOMContentLoaded", start);
document.addEventListener("input", ({ target, detail }) => detail !== "restored" && drafts.get(target.form)?.keep());
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

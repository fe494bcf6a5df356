// The pipeline editor works without this. With it, the IR's line numbers follow the typing.

const text = document.querySelector(".numbered textarea");

text?.addEventListener("input", () => {
  const gutter = text.previousElementSibling;
  const lines = text.value.split("\n").length;
  text.rows = lines + 1;
  // A fault's mark would no longer be beside its line.
  if (lines !== gutter.children.length) gutter.replaceChildren(...Array.from({ length: lines }, () => document.createElement("li")));
});

for (const link of document.querySelectorAll("[data-line]")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const lines = text.value.split("\n").slice(0, Number(link.dataset.line));
    const end = lines.join("\n").length;
    text.focus({ preventScroll: true });
    text.setSelectionRange(end - lines.at(-1).trimStart().length, end);
    text.previousElementSibling.children[lines.length - 1]?.scrollIntoView();
  });
}

const asking = document.querySelector(".asking");

function showAsking(busy) {
  for (const progress of asking.querySelectorAll(".progress")) progress.hidden = !busy;
  for (const button of asking.querySelectorAll("button")) button.disabled = busy;
}

if (asking) {
  asking.addEventListener("submit", () => showAsking(true));
  addEventListener("pageshow", () => showAsking(false));
}

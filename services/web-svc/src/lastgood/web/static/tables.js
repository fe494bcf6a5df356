// Gives each cell of a list its column's heading, for the layout on a phone. Grids of data keep their columns.

export function labelCells(within) {
  for (const table of within.querySelectorAll(".scroll:not(.grid) > table:not(.compared)")) {
    const headings = [...(table.tHead?.rows[0].cells ?? [])].map((cell) => cell.textContent.trim());
    if (headings.length < 2) continue;
    table.classList.add("labelled");
    for (const cell of table.querySelectorAll(":scope > tbody > tr > td")) {
      if (!cell.textContent.trim() && !cell.querySelector("input")) cell.classList.add("blank");
      else if (headings[cell.cellIndex] && !cell.matches(":first-child:has(.name), [colspan]")) cell.dataset.label = headings[cell.cellIndex];
    }
  }
}

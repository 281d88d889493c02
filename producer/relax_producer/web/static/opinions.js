// Sorts each product's aspects, and shows the first few or all.
"use strict";

function arrange() {
  const by = document.querySelector("[data-sort][aria-pressed=true]").dataset.sort;
  const all = document.getElementById("all").ariaPressed === "true";
  for (const body of document.querySelectorAll("tbody")) {
    const rows = [...body.rows].sort((a, b) => b.dataset[by] - a.dataset[by] || b.dataset.mentions - a.dataset.mentions);
    rows.forEach((row, place) => { row.hidden = !all && place >= body.dataset.shown; });
    body.append(...rows);
  }
}

document.addEventListener("click", ({target}) => {
  if (!target.matches("button")) return;
  if (target.id === "all") target.ariaPressed = target.ariaPressed !== "true";
  else for (const button of document.querySelectorAll("[data-sort]")) button.ariaPressed = button === target;
  arrange();
});

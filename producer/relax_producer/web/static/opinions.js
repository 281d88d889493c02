// Sorts each product's aspects, and shows the first few, all, or those that are searched for.
"use strict";

function arrange() {
  const by = document.querySelector("[data-sort][aria-pressed=true]").dataset.sort;
  const all = document.getElementById("all").ariaPressed === "true";
  const wanted = document.getElementById("find").value.trim().toLowerCase();
  const has = name => name.toLowerCase().includes(wanted);
  const products = [...document.querySelectorAll("[data-product]")];
  for (const product of products) {
    const body = product.querySelector("tbody"), named = has(product.dataset.product);
    const rows = [...body?.rows ?? []].sort((a, b) => b.dataset[by] - a.dataset[by] || b.dataset.mentions - a.dataset.mentions);
    rows.forEach((row, place) => {
      row.hidden = !(wanted && has(row.dataset.aspect)) && !(named && (all || place < body.dataset.shown));
    });
    body?.append(...rows);
    product.hidden = !named && rows.every(row => row.hidden);
  }
  const none = products.every(product => product.hidden);
  document.getElementById("status").textContent = none ? "No product or aspect has that in its name." : "";
}

document.addEventListener("input", arrange);
document.addEventListener("click", ({target}) => {
  if (!target.matches("button")) return;
  if (target.id === "all") target.ariaPressed = target.ariaPressed !== "true";
  else for (const button of document.querySelectorAll("[data-sort]")) button.ariaPressed = button === target;
  arrange();
});

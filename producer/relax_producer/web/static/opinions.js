// Sorts each product's aspects, and shows the first few, all, or those that are searched for.
"use strict";

// Without accents, punctuation or a plural's s.
const plain = text => text.normalize("NFKD").toLowerCase().replace(/[^\p{L}\p{N}\s]/gu, "").replace(/(?<=\S{3})s\b/g, "");

function arrange() {
  const by = document.querySelector("[data-sort][aria-pressed=true]").dataset.sort;
  const all = document.getElementById("all").ariaPressed === "true";
  const wanted = plain(document.getElementById("find").value).trim().split(/\s+/);
  const has = name => wanted.every(word => plain(name).includes(word));
  const order = ({dataset: a}, {dataset: b}) => a.entity - b.entity || b[by] - a[by] || b.mentions - a.mentions;
  const products = [...document.querySelectorAll("[data-product]")];
  for (const product of products) {
    const body = product.querySelector("tbody"), named = has(product.dataset.product);
    const rows = [...body?.rows ?? []].sort(order);
    rows.forEach((row, place) => {
      const isFirst = all || place < body.dataset.shown, isSought = wanted[0] && has(row.dataset.aspect);
      row.hidden = !(named ? isFirst || isSought : has(`${product.dataset.product} ${row.dataset.aspect}`));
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

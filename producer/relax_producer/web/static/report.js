// Finds nodes in the data that the report holds, and shows one.
"use strict";

const byId = id => document.getElementById(id);
const MOST_FOUND = 30;
const loaded = (async () => {
  const text = atob(byId("nodes").textContent), bytes = new Uint8Array(text.length);
  for (let k = 0; k < text.length; k++) bytes[k] = text.charCodeAt(k);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
})();

function item(nodes, at) {
  const made = byId("item").content.cloneNode(true), link = made.querySelector("a");
  link.textContent = nodes.ids[at];
  link.href = `#node=${encodeURIComponent(nodes.ids[at])}`;
  made.querySelector("span").textContent = nodes.summaries[nodes.summary[at]];
  return made;
}

async function find() {
  const nodes = await loaded, text = byId("find").value.trim().toLowerCase();
  nodes.lower ??= nodes.ids.map(id => id.toLowerCase());
  const found = [];
  if (text) nodes.lower.forEach((id, at) => id.includes(text) && found.push(at));
  found.sort((a, b) => nodes.ids[a].length - nodes.ids[b].length);
  byId("found").replaceChildren(...found.slice(0, MOST_FOUND).map(at => item(nodes, at)));
  const more = found.length > MOST_FOUND ? ` The shortest ${MOST_FOUND} are listed.` : "";
  byId("status").textContent = text && `${found.length.toLocaleString("en")} found.${more}`;
}

async function show() {
  const nodes = await loaded, shown = byId("node");
  const at = nodes.ids.indexOf(new URLSearchParams(location.hash.slice(1)).get("node"));
  shown.hidden = at < 0;
  if (shown.hidden) return;
  if (at < nodes.cards.length) {
    shown.innerHTML = nodes.cards[at];  // made by the templates, which have escaped its text
  } else {
    shown.replaceChildren(byId("brief").content.cloneNode(true));
    shown.querySelector("h2").textContent = nodes.ids[at];
    shown.querySelector(".lead").textContent = nodes.summaries[nodes.summary[at]];
    shown.querySelector("ul").append(...nodes.neighbours[at].map(other => item(nodes, other)));
  }
  shown.focus({preventScroll: true});
  shown.scrollIntoView();
}

byId("find").addEventListener("input", find);
byId("find").addEventListener("keydown", event => event.key === "Enter" && find().then(() => byId("found").querySelector("a")?.click()));
document.addEventListener("click", event => event.target.closest("a")?.getAttribute("href") === location.hash && show());
addEventListener("hashchange", show);
show();

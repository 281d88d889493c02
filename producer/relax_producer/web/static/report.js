// Finds nodes in the data that the report holds, and shows one.
"use strict";

const byId = id => document.getElementById(id);
const MOST_FOUND = 30;
const folded = text => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const allLinks = () => [...document.querySelectorAll("main a")];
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

// In the order of the server's search: the id itself, then as KIND:ID, then the shortest.
async function find() {
  const nodes = await loaded, typed = byId("find").value.trim(), text = folded(typed);
  nodes.folded ??= nodes.ids.map(folded);
  const found = [];
  if (text) nodes.folded.forEach((id, at) => id.includes(text) && found.push(at));
  const rank = at => (nodes.ids[at] === typed ? 0 : nodes.folded[at] === text ? 1 : nodes.folded[at].endsWith(`:${text}`) ? 2 : 3);
  found.sort((a, b) => rank(a) - rank(b) || nodes.ids[a].length - nodes.ids[b].length);
  byId("found").replaceChildren(...found.slice(0, MOST_FOUND).map(at => item(nodes, at)));
  const more = found.length > MOST_FOUND ? ` The closest ${MOST_FOUND} are listed.` : "";
  byId("status").textContent = text && `${found.length.toLocaleString("en")} found.${more}`;
  return {typed, isExact: nodes.ids[found[0]] === typed};
}

async function openTyped() {
  const {typed, isExact} = await find();
  if (isExact) byId("found").querySelector("a").click();
  else if (typed) byId("status").prepend(`No id is exactly “${typed}”. `);
}

// `place` is where the reader was, on coming back.
async function show(place) {
  const nodes = await loaded, shown = byId("node"), id = new URLSearchParams(location.hash.slice(1)).get("node");
  const at = nodes.ids.indexOf(id);
  shown.hidden = at < 0;
  if (shown.hidden) {
    shown.replaceChildren();
    if (id !== null) byId("status").textContent = `No id is exactly “${id}”.`;
  } else if (at < nodes.cards.length) {
    shown.innerHTML = nodes.cards[at];  // made by the templates, which have escaped its text
  } else {
    shown.replaceChildren(byId(at < nodes.in_task ? "brief" : "elsewhere").content.cloneNode(true));
    shown.querySelector("h2").textContent = nodes.ids[at];
    shown.querySelector(".lead").textContent = nodes.summaries[nodes.summary[at]];
    shown.querySelector("ul")?.append(...nodes.neighbours[at].map(other => item(nodes, other)));
  }
  if (place) {
    allLinks().filter(link => link.getAttribute("href") === place.href)[place.nth]?.focus({preventScroll: true});
    scrollTo(0, place.y);
  } else if (!shown.hidden) {
    shown.focus({preventScroll: true});
    shown.scrollIntoView();
  }
}

byId("find").addEventListener("input", find);
byId("find").addEventListener("keydown", event => event.key === "Enter" && openTyped());
document.addEventListener("click", event => {
  const link = event.target.closest("a"), href = link?.getAttribute("href");
  if (!link) return;
  const nth = allLinks().filter(each => each.getAttribute("href") === href).indexOf(link);
  href === location.hash ? show() : history.replaceState({y: scrollY, href, nth}, "");
});
// The browser would restore the place before the node's card is back, and so miss it.
history.scrollRestoration = "manual";
addEventListener("hashchange", () => show(history.state));
show(history.state);

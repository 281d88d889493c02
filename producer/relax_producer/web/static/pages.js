// Buttons call the API, and the page moves on only once it has answered.
"use strict";

// This script runs before the body is read. The page stays unseen until all its scripts have run, so what is seen works.
const marks = document.documentElement.classList;
marks.add("loading");

const main = () => document.querySelector("main");
const isBusy = () => marks.contains("loading") || main().ariaBusy === "true";
const setBusy = busy => main().ariaBusy = busy;

function say(text, id = "status") {
  const place = document.getElementById(id);
  if (!place) return;  // Signing out empties the page.
  place.textContent = text;
  place.hidden = id === "alert" && !text;
}

function warn(text) {
  setBusy(false);
  say("");
  say(text, "alert");
  document.getElementById("alert").scrollIntoView({block: "nearest"});
}

async function call({method, url, body}) {
  const sent = body ? {body: JSON.stringify(body), headers: {"Content-Type": "application/json"}} : {};
  // From the origin, since fetch refuses an address that holds a password.
  const answer = await fetch(location.origin + url, {method, ...sent}).catch(() => {
    throw new Error("the server did not answer.");
  });
  if (!answer.ok) throw new Error((await answer.json().catch(() => ({}))).detail ?? `error ${answer.status}.`);
  return answer.status === 204 ? null : answer.json();
}

function leave(next, said) {
  sessionStorage.setItem("relax said", said ?? "");
  next ? location.replace(next) : location.reload();
}

const actions = {
  async send(button) {
    const {request, next, said} = JSON.parse(button.dataset.step);
    await call(request);
    leave(next, said);
  },
  async again(button) {
    say("Labelling again…");
    let job = await call({method: "POST", url: button.dataset.url});
    const url = `/api/jobs/-?${new URLSearchParams({id: job.id, kb: job.kb, wait: 2})}`;
    while (["queued", "running"].includes((job = await call({method: "GET", url})).state)) {
      say(job.state === "queued" ? "Waiting for its turn. Jobs shows the backlog and the workers." : "Labelling again…");
    }
    if (job.state !== "done") throw new Error(job.error ?? `the job was ${job.state}.`);
    leave(button.dataset.next, "Labelled again, with the verdicts so far.");
  },
};

document.addEventListener("click", async event => {
  const button = event.target.closest("button[data-action]");
  if (!button || isBusy()) return;
  setBusy(true);
  say("", "alert");
  try {
    await actions[button.dataset.action](button);
  } catch (error) {
    warn(`That did not go through: ${error.message}`);
  }
});

document.addEventListener("keydown", event => {
  if (event.key === "Escape") document.activeElement.blur();
  if (event.key === "Enter" && event.target.id === "other-label") {
    event.preventDefault();
    document.querySelector("[data-action=choose]").click();
  }
  // A key that is held down must not pass verdicts on nodes that nobody has seen.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const control = [...document.querySelectorAll("[data-key]")].find(each => each.dataset.key === event.key.toLowerCase());
  if (!control) return;
  event.preventDefault();
  control.matches("button") ? control.click() : control.focus();
});

// A page that comes back from the browser's history may show verdicts that have changed since.
addEventListener("pageshow", event => event.persisted && location.reload());
document.addEventListener("DOMContentLoaded", () => {
  marks.remove("loading");
  say(sessionStorage.getItem("relax said") ?? "");
  sessionStorage.removeItem("relax said");
  setTimeout(() => isBusy() || say(""), 6000);
});

// Verdicts and their undoing. Each names the verdict that it replaces, so none hides another, and each can be sent again.
"use strict";

{
  const notebook = `relax verdicts ${document.body.dataset.scope}`;  // this tab's steps, for undoing
  const steps = JSON.parse(sessionStorage.getItem(notebook) ?? "[]").slice(-200);
  const keepSteps = () => sessionStorage.setItem(notebook, JSON.stringify(steps));
  const PAUSES = [300, 1000], PATIENCE = 30000, SETTLING = 300;  // milliseconds
  const newName = () => crypto.getRandomValues(new Uint32Array(2)).join("-");
  const request = newName();

  // Resolves to the verdict as it was logged, or to the server's reason for a conflict.
  async function write(url, verdict) {
    let cause = "";
    for (const pause of [0, ...PAUSES]) {
      await new Promise(resolve => setTimeout(resolve, pause));
      const sent = {method: "POST", body: JSON.stringify(verdict), headers: {"Content-Type": "application/json"}};
      // From the origin, since fetch refuses an address that holds a password.
      const answer = await fetch(location.origin + url, {...sent, signal: AbortSignal.timeout(PATIENCE)}).catch(() => null);
      const body = await answer?.json().catch(() => null);
      if (body && answer.ok) return {made: body};
      if (body && answer.status === 409) return {conflict: body.detail};
      if (body && answer.status < 500) throw new Error(body.detail);
      cause = body?.detail ? ` The server says: ${body.detail}` : "";
    }
    const advice = "Press again: it will be logged only once.";
    return {unknown: `It is not known whether the verdict on ${verdict.id} was stored. ${advice}${cause}`};
  }

  function moveOn(next, said, warning = "") {
    keepSteps();
    sessionStorage.setItem("relax moved", JSON.stringify({warning, why: warning && document.getElementById("why")?.value}));
    leave(next, said);
  }

  actions.verdict = async button => {
    const {url, verdict, earlier, next, back, said} = JSON.parse(button.dataset.step);
    const why = document.getElementById("why").value.trim() || null;
    const {made, conflict, unknown} = await write(url, {...verdict, why, request});
    if (unknown) return warn(unknown);
    if (conflict) return moveOn(back, "", `Your verdict was not stored: ${conflict} This is the node as it is now.`);
    const undo = {id: made.id, label: made.previous, replaces: made.number, new_label: true, request: newName()};
    const restored = made.previous ? `, which restores verdict ${made.replaces}${earlier ? ` by ${earlier}` : ""}` : "";
    undo.why = `Undoes verdict ${made.number}${restored}.`;
    steps.push({id: made.id, url, undo, restores: made.replaces, back, said});
    moveOn(next, said);
  };
  actions.choose = async () => {
    const chosen = document.getElementById("other-label").selectedOptions[0];
    if (!chosen.dataset.step) throw new Error("choose a label first.");
    await actions.verdict(chosen);
  };
  actions.skip = async button => {
    const {id, next, back} = JSON.parse(button.dataset.step), said = `${id} was skipped.`;
    steps.push({id, back, said});
    moveOn(next, said);
  };
  actions.undo = async () => {
    const step = steps.at(-1);
    const {made, conflict, unknown} = step.undo ? await write(step.url, step.undo) : {};
    if (unknown) return warn(unknown);
    steps.pop();
    if (conflict) return moveOn(step.back, "", `Not undone: ${conflict}`);
    // The node is as this tab's earlier verdict left it, so that one can be undone next.
    for (const {undo} of steps) if (made && undo?.replaces === step.restores) undo.replaces = made.number;
    const now = !made ? "is no longer skipped" : made.label ? `is pinned as ${made.label} again` : "has no pin now";
    moveOn(step.back, `Undone: ${step.id} ${now}.`);
  };
  // A browser keeps a password until it is given another that works. This one works only for signing out.
  actions.signOut = () => new Promise((resolve, reject) => {
    const asking = new XMLHttpRequest();
    asking.open("GET", `${location.origin}/sign-out`, true, "signed-out", "-");
    asking.onerror = () => reject(new Error("the server did not answer."));
    asking.onload = () => {
      if (asking.status !== 200) return reject(new Error("close the browser to sign out."));
      sessionStorage.clear();
      document.querySelector(".who").remove();
      main().replaceChildren(document.getElementById("signed-out").content);
      setBusy(false);
      resolve();
    };
    asking.send();
  });

  for (const button of document.querySelectorAll("[data-action=undo]")) {
    button.disabled = !steps.length;
    button.querySelector("bdi").textContent = steps.at(-1)?.id ?? "";
    button.title = steps.at(-1)?.said ?? "";
  }
  document.getElementById("why")?.addEventListener("keydown", event => event.key === "Enter" && event.target.blur());

  const moved = JSON.parse(sessionStorage.getItem("relax moved"));
  sessionStorage.removeItem("relax moved");
  if (moved) {
    if (moved.warning) say(moved.warning, "alert");
    if (moved.why && document.getElementById("why")) document.getElementById("why").value = moved.why;
    // The second half of a double press must not land on a node that nobody has seen.
    setBusy(true);
    const settle = () => setTimeout(() => setBusy(false), SETTLING);
    document.addEventListener("DOMContentLoaded", () => requestAnimationFrame(settle));
  }
}

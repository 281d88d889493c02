// Keeps the part of a page that is marked #live up to date, without moving the keyboard's place.
"use strict";

(() => {
  const live = document.getElementById("live"), isError = "error" in live.dataset;
  const nameOf = control => control.ariaLabel ?? control.getAttribute("href") ?? control.textContent;
  const later = () => setTimeout(() => refresh().finally(later), 1000 * live.dataset.seconds);

  function tell(fault) {
    const outdated = document.getElementById("outdated");
    outdated.hidden = !fault;
    outdated.textContent = fault && `This page is out of date, and keeps trying. ${fault}`;
    if (!fault) document.getElementById("updated").textContent = `Updated at ${new Date().toLocaleTimeString()}`;
  }

  function replace(fresh) {
    const focused = live.contains(document.activeElement) && nameOf(document.activeElement);
    live.dataset.seconds = fresh.dataset.seconds;
    // A click is lost if its button is replaced while it is held down.
    if (live.innerHTML === fresh.innerHTML || live.matches(":active")) return;
    live.replaceChildren(...fresh.childNodes);
    if (!focused) return;
    // If its job has gone, the keyboard must not land on another job's button.
    const same = [...live.querySelectorAll("a, button")].find(each => nameOf(each) === focused);
    (same ?? document.querySelector("main")).focus({preventScroll: true});
  }

  async function refresh() {
    // Signing out takes it off the page, and a request would then have the browser ask for the token.
    if (!live.isConnected || document.hidden || document.querySelector("main").ariaBusy === "true") return;
    let answer, page;
    try {
      // From the origin, since fetch refuses an address that holds a password.
      answer = await fetch(location.origin + location.pathname + location.search, {signal: AbortSignal.timeout(30_000)});
      page = new DOMParser().parseFromString(await answer.text(), "text/html");
    } catch {
      return isError || tell("The server did not answer.");
    }
    if (isError) return answer.status < 500 && location.reload();
    if (!answer.ok) return tell((page.querySelector(".empty p") ?? page.body).textContent);
    replace(page.getElementById("live"));
    tell("");
  }

  if (!isError) tell("");
  later();
})();

"use strict";

const PAUSE_MS = 2000;
const PATIENCE_MS = 8000;

async function refresh() {
  // fetch() refuses an address that holds a user and password, as the page's own may.
  const address = location.origin + location.pathname + location.search;
  const reply = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!reply.ok) throw new Error(reply.statusText);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  document.title = page.title;
  // Someone who is copying a message keeps their selection.
  if (getSelection().isCollapsed) document.querySelector("main").replaceWith(page.querySelector("main"));
}

async function tick() {
  if (!document.hidden) {
    const answered = await refresh().then(() => true, () => false);
    document.getElementById("offline").hidden = answered;
    if (!answered) document.title = "No answer · kimport";
  }
  setTimeout(tick, PAUSE_MS);
}

setTimeout(tick, PAUSE_MS);

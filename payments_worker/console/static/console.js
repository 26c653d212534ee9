// Conveniences only: every page and action works without this file.
"use strict";

const REFRESH_MILLISECONDS = 15000;

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=checkbox]), textarea, select");
  const jump = document.getElementById("jump");
  if (event.key === "/" && jump && !isTyping && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    jump.focus();
  }
});

for (const all of document.querySelectorAll("[data-tick-all]")) {
  all.hidden = false;
  all.addEventListener("change", () => {
    for (const box of all.form.querySelectorAll("tbody [type=checkbox]")) box.checked = all.checked;
  });
}

// A large action takes seconds: say so, and take no second click meanwhile.
for (const form of document.querySelectorAll("form[data-once]")) {
  form.addEventListener("submit", (event) => {
    if (form.ariaBusy) event.preventDefault();
    form.ariaBusy = "true";
  });
  addEventListener("pageshow", () => (form.ariaBusy = null));
}

async function refresh() {
  const main = document.getElementById("main");
  if (document.hidden || !getSelection().isCollapsed) return;
  const stale = document.getElementById("stale");
  try {
    const signal = AbortSignal.timeout(REFRESH_MILLISECONDS);
    const reply = await fetch(location.href, { redirect: "error", signal });
    if (!reply.ok) throw new Error(reply.statusText);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    const focused = [...main.querySelectorAll("a")].indexOf(document.activeElement);
    main.replaceChildren(...fresh.getElementById("main").childNodes);
    main.querySelectorAll("a")[focused]?.focus({ preventScroll: true });
    document.title = fresh.title;
    stale.hidden = true;
  } catch {
    stale.hidden = false;
  }
}

if (document.querySelector("main[data-live]")) {
  setInterval(refresh, REFRESH_MILLISECONDS);
  document.addEventListener("visibilitychange", refresh);
}

// Comfort only: live updates, refusals beside their form, shortcuts and the theme. Every page works without it.
"use strict";

const PAUSE_MS = 2000;
const root = document.documentElement;
const byId = (id) => document.getElementById(id);
const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
const say = (text) => (byId("status").textContent = text);

root.classList.add("has-script");
if (localStorage.theme) root.dataset.theme = localStorage.theme;

// Makes `old` like `fresh` in place, so that focus, scrolling and what a person has unfolded all stay.
function patch(old, fresh) {
  if (old.isEqualNode(fresh) || old.matches?.("form[role=search]")) return;
  if (old.nodeName !== fresh.nodeName || !old.attributes) return old.replaceWith(fresh);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" && !fresh.hasAttribute(name)) continue;
    if (name === "open" && old.dataset.folded) continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else if (name !== "data-folded") old.removeAttribute(name);
  }
  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !wanted.has(child.id)) child.remove();
  let at = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    if (at && (at.id ?? "") === (child.id ?? "")) {
      const twin = at;
      at = at.nextSibling;
      patch(twin, child);
    } else old.insertBefore(child, at);
  }
  while (at) [at] = [at.nextSibling, at.remove()];
}

// A form stands for what its page showed. Nothing may change under someone who is about to send one.
function isDeciding() {
  const isEdited = (input) => input.value !== input.defaultValue || input.checked !== input.defaultChecked;
  const inputs = [...document.querySelectorAll("main form[method=post] input")];
  return inputs.some(isEdited) || document.querySelector("main form[method=post]:is(:hover, :focus-within)");
}

const isAtEnd = () => innerHeight + scrollY >= root.scrollHeight - 80;
const follows = () => byId("view")?.hasAttribute("data-follow");

function obstacle() {
  if (isDeciding()) return "Paused while you decide";
  if (follows() && !isAtEnd()) return "Paused: scroll to the end";
  return getSelection().isCollapsed ? "" : "Paused while you select";
}

async function keepUpToDate() {
  if (!byId("main").hasAttribute("data-live")) return say("");
  if (!document.hidden) {
    try {
      const response = obstacle() ? null : await fetch(location.href);
      if (response && !response.ok) throw new Error(response.statusText);
      const fresh = response && (await parse(response));
      if (fresh && !obstacle()) {
        patch(byId("main"), fresh.getElementById("main"));
        if (follows()) scrollTo(0, root.scrollHeight);
      }
      say(obstacle() || "Live");
    } catch {
      say("Out of date: trying again");
    }
  }
  setTimeout(keepUpToDate, PAUSE_MS);
}

async function send(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  form.querySelector(".alert")?.remove();
  form.inert = true;
  let alert = Object.assign(document.createElement("p"), { className: "alert", role: "alert" });
  try {
    const response = await fetch(form.getAttribute("action"), { method: "POST", body });
    const isHere = new URL(response.url).pathname === location.pathname;
    if (response.ok) return isHere ? location.reload() : location.assign(response.url);
    alert = (await parse(response)).querySelector(".alert");
  } catch {
    alert.textContent = "The server did not answer. Reload the page to see whether it was done.";
  }
  form.inert = false;
  form.append(alert);
  button?.focus();
}

function unfoldTarget() {
  const target = byId(decodeURIComponent(location.hash.slice(1)));
  for (let fold = target?.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  if (target) target.scrollIntoView({ block: target.closest(".log") ? "center" : "start" });
  else if (follows()) scrollTo(0, root.scrollHeight);
}

function step(by) {
  const items = [...document.querySelectorAll("main [data-item], main tbody a.name")].filter((it) => it.checkVisibility());
  items[Math.max(0, items.indexOf(document.activeElement) + by)]?.focus();
}

let lastKey = "";
addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, select, textarea");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || localStorage.keys === "off") return;
  const section = lastKey === "g" && [...document.querySelectorAll("[data-go]")].find((it) => it.dataset.go === event.key);
  const shortcuts = {
    j: () => step(1),
    k: () => step(-1),
    e: () => byId("error")?.click(),
    "/": () => document.querySelector("[role=search] input:not([type=hidden])")?.focus(),
    "?": () => byId("shortcuts").showModal(),
  };
  const action = section ? () => section.click() : shortcuts[event.key];
  lastKey = event.key;
  if (!action) return;
  event.preventDefault();
  action();
});

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.matches("[role=search]")) {
    // Empty fields would only clutter the address.
    event.preventDefault();
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value)).toString();
    location.assign(location.pathname + (query && `?${query}`));
  } else if (form.matches("main [method=post]:not([action^='/account'])")) {
    event.preventDefault();
    send(form, event.submitter);
  }
});

addEventListener("click", (event) => {
  const fold = event.target.closest("summary")?.parentElement;
  if (fold) fold.dataset.folded = fold.open ? "by hand" : "";
});

addEventListener("hashchange", unfoldTarget);

addEventListener("DOMContentLoaded", () => {
  byId("theme").onclick = () => {
    const isDark = (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "")) === "dark";
    localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
  };
  byId("help").onclick = () => byId("shortcuts").showModal();
  byId("keys").checked = localStorage.keys !== "off";
  byId("keys").onchange = (event) => (localStorage.keys = event.target.checked ? "on" : "off");
  document.querySelector("nav [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
  unfoldTarget();
  if (byId("main").hasAttribute("data-live")) say("Live");
  setTimeout(keepUpToDate, PAUSE_MS);
});

// Every page works without this file. It fetches whole pages, and moves one element across.
"use strict";

const say = (text) => { document.getElementById("said").textContent = text; };

function notice(text) {
  return Object.assign(document.createElement("p"), { className: "notice warn", textContent: text });
}

// The element `id` of the answer, or null once the browser is on its way to another page.
async function part(url, id, options) {
  const response = await fetch(url, options);
  if (response.redirected) {
    location.assign(response.url);
    return null;
  }
  const text = await response.text();
  if (response.headers.get("content-type")?.includes("json")) throw new Error(JSON.parse(text).detail);
  const page = new DOMParser().parseFromString(text, "text/html");
  return page.getElementById(id) ?? page.getElementById("result");
}

async function fill(target, url, options) {
  try {
    const found = await part(url, "result", options);
    if (found) target.replaceChildren(...found.childNodes);
  } catch (error) {
    target.replaceChildren(notice(`The request did not succeed. ${error.message}`));
  }
}

async function poll(region) {
  const fresh = await part(location.href, region.id).catch(() => null);
  if (fresh && !fresh.hasAttribute("data-poll")) {
    if (!document.querySelector("form[data-edited]")) return location.reload();
    return region.replaceChildren(...fresh.childNodes);
  }
  if (fresh && fresh.innerHTML !== region.innerHTML) {
    // Replacing what has the focus would send a keyboard back to the top.
    const stops = () => [...region.querySelectorAll("a, button, [tabindex]")];
    const focused = stops().indexOf(document.activeElement);
    region.replaceChildren(...fresh.childNodes);
    stops()[focused]?.focus({ preventScroll: true });
  }
  setTimeout(poll, 1000, region);
}

async function copy(button) {
  if (navigator.clipboard) await navigator.clipboard.writeText(button.dataset.copy);
  else return prompt("Copy this:", button.dataset.copy); // Plain HTTP has no clipboard.
  button.classList.add("done");
  say("Copied");
  setTimeout(() => { button.classList.remove("done"); say(""); }, 1500);
}

document.addEventListener("click", ({ target }) => target.matches("[data-copy]") && copy(target));

// An answer stands for the fields as they were, so a preview cannot confirm another file.
document.addEventListener("input", ({ target: { form } }) => {
  form?.setAttribute("data-edited", "");
  form?.querySelector("#result")?.replaceChildren();
});

// The form stays on the page, so its file stays in the browser between preview and confirmation.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-inline], [data-busy]")) return;
  form.setAttribute("aria-busy", "true");
  say("Working");
  if (!form.matches("[data-inline]")) return;
  event.preventDefault();
  const result = form.querySelector("#result"), body = new FormData(form, event.submitter);
  form.inert = true;
  await fill(result, form.action, { method: "POST", body });
  form.inert = false;
  form.removeAttribute("aria-busy");
  result.focus();
});

addEventListener("pageshow", () => {
  for (const form of document.forms) form.removeAttribute("aria-busy");
});

for (const target of document.querySelectorAll("[data-load]")) {
  target.firstElementChild.textContent = "Loading…";
  fill(target, target.dataset.load);
}
for (const region of document.querySelectorAll("[data-poll]")) setTimeout(poll, 1000, region);

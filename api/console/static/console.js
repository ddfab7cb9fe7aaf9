// Every page works without this file. It fetches whole pages, and moves one element across.
"use strict";

const say = (text) => { document.getElementById("said").textContent = text; };

function notice(text) {
  return Object.assign(document.createElement("p"), { className: "notice warn", role: "alert", textContent: text });
}

async function save(response, name) {
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(URL.revokeObjectURL, 60_000, href);
  say(`Downloaded ${name}`);
}

// The element `id` of the answer. Null if it was a file, or once the browser is on its way to another page.
async function part(url, id, options = {}) {
  const response = await fetch(url, { ...options, headers: { "Scoretrail-Script": "1" } });
  const name = response.headers.get("content-disposition")?.match(/filename="(.*)"/)?.[1];
  if (response.status === 204) location.assign(response.headers.get("location"));
  else if (name) await save(response, name);
  else {
    const text = await response.text();
    if (response.headers.get("content-type")?.includes("json")) throw new Error(JSON.parse(text).detail);
    const page = new DOMParser().parseFromString(text, "text/html");
    return page.getElementById(id) ?? page.getElementById("result");
  }
  return null;
}

async function fill(target, url, options) {
  try {
    const found = await part(url, target.id || "result", options);
    if (found?.querySelector("[data-other-fields]")) target.closest("form").replaceChildren(...found.closest("form").childNodes);
    else if (found) target.replaceChildren(...found.childNodes);
    else target.querySelector(":scope > [role=alert]")?.remove();
  } catch (error) {
    const cause = error instanceof TypeError ? "The server did not answer." : error.message;
    target.replaceChildren(notice(`The request did not succeed. ${cause}`));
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

function choose({ dataset }) {
  const field = document.querySelector(`[name=${dataset.field}]`);
  field.value = dataset.value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
  field.focus();
}

// A browser refuses to read a file that was saved again after it was chosen.
async function changedFile(form) {
  for (const input of form.querySelectorAll("[type=file]")) {
    for (const file of input.files) {
      if (await file.slice(0, 1).arrayBuffer().then(() => false, () => true)) return input;
    }
  }
  return null;
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-field]")) choose(target);
});

// An answer stands for the fields as they were, so it goes when one changes. Its own fields stay.
document.addEventListener("input", ({ target: { form } }) => {
  form?.setAttribute("data-edited", "");
  for (const stale of form?.querySelectorAll(".result > :not([data-fields])") ?? []) stale.remove();
});

// The form stays on the page, so a refusal loses nothing, and a file stays until it is confirmed.
document.addEventListener("submit", async (event) => {
  const form = event.target, result = form.querySelector(".result");
  if (!form.matches("[data-inline], [data-busy]")) return;
  form.setAttribute("aria-busy", "true");
  say("Working");
  if (!form.matches("[data-inline]")) return;
  event.preventDefault();
  const body = new FormData(form, event.submitter), action = form.getAttribute("action");
  form.inert = true;
  const changed = await changedFile(form);
  if (changed) {
    changed.value = "";
    changed.dispatchEvent(new Event("input", { bubbles: true }));
    result.prepend(notice("The file has been saved again since you chose it. Choose it again."));
  } else if (form.method === "get") await fill(result, `${action}?${new URLSearchParams(body)}`);
  else await fill(result, action, { method: "POST", body });
  form.inert = false;
  form.removeAttribute("aria-busy");
  if (result.querySelector("[data-final]")) form.replaceChildren(result);
  (changed ?? form.querySelector(".result [data-answer]") ?? (result.children.length ? result : event.submitter))?.focus();
});

addEventListener("pageshow", () => {
  for (const form of document.forms) form.removeAttribute("aria-busy");
});

for (const target of document.querySelectorAll("[data-load]")) {
  target.firstElementChild.textContent = "Loading…";
  fill(target, target.dataset.load);
}
for (const region of document.querySelectorAll("[data-poll]")) setTimeout(poll, 1000, region);

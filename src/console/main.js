// Shows the page that the address names.
import { query, session } from "./api.js";
import { causes } from "./causes.js";
import { empty, field, fill, h, refresh } from "./dom.js";
import { job, jobs } from "./jobs.js";
import { letters, lookUp } from "./letters.js";
import { message } from "./message.js";
import { overview } from "./overview.js";

/** @type {Record<string, [string, (route: import("./dom.js").Route) => Promise<import("./dom.js").Child[]>]>} */
const PAGES = {
  "": ["Overview", overview],
  causes: ["Causes", causes],
  letters: ["Dead letters", letters],
  messages: ["Look-up", lookUp],
  "messages/": ["Message", message],
  jobs: ["Jobs", jobs],
  "jobs/": ["Job", job],
};

/** @type {(selector: string) => any} */
const find = (selector) => document.querySelector(selector);
let showing = new AbortController();

/** @param {boolean} refused */
function signIn(refused) {
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "current-password" });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    session.signIn(input.value);
    refresh();
  };
  const hint = "CULVERT_ADMIN_TOKEN, or the contents of culvert-data/admin-token. A read token lets you look only.";
  const refusal = refused && h("p.notice.bad", { role: "alert" }, "That token was not accepted.");
  fill(find("main"), h("form.card.sign-in", { onsubmit }, h("h1", {}, "Sign in"), refusal, field("Token", input, hint), h("button.primary", {}, "Sign in")));
  input.focus();
}

/** @param {Event} [event] */
async function show(event) {
  showing.abort();
  const { signal } = (showing = new AbortController());
  document.querySelector("dialog")?.close();
  document.body.classList.toggle("signed-in", Boolean(session.token()));
  if (!session.token()) return signIn(event?.type === "refused");

  const address = new URL(location.hash.slice(1).replace(/^\/*/, "/"), location.origin);
  const [, section, id = ""] = address.pathname.split("/");
  const name = id ? `${section}/` : section;
  const [title, page] = Object.hasOwn(PAGES, name) ? PAGES[name] : PAGES[""];
  document.title = `${title} · Culvert`;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.getAttribute("href") === `#/${section}` ? "page" : null;
  const route = { params: Object.fromEntries(address.searchParams), id, signal };
  find("main").ariaBusy = "true";
  const content = await page(route).catch((error) => [empty("That did not work", error.message)]);
  if (signal.aborted) return;
  find("main").ariaBusy = "false";
  fill(find("main"), content);
  if (event?.type === "hashchange") {
    find("main").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

for (const type of ["hashchange", "refresh", "refused"]) addEventListener(type, show);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || document.activeElement?.matches("input, textarea, select")) return;
  event.preventDefault();
  find("#look-up input").focus();
});
find("#look-up").addEventListener("submit", (/** @type {Event} */ event) => {
  event.preventDefault();
  location.hash = `#/messages${query({ key: find("#look-up input").value.trim() })}`;
});
find("#sign-out").addEventListener("click", () => {
  session.signOut();
  refresh();
});
const root = document.documentElement.dataset;
root.theme = localStorage.getItem("culvert-theme") ?? "";
find("#theme").addEventListener("click", () => {
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("culvert-theme", (root.theme = dark ? "light" : "dark"));
});
show();

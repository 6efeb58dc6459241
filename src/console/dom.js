// Builds elements. Strings only ever become text.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {{ params: import("./api.js").Params, id: string, signal: AbortSignal }} Route */

/**
 * `h("a.button", { href }, "Text")`. A function under `on…` becomes a listener.
 * @param {string} selector
 * @param {Record<string, any>} attributes
 * @param {(Child | Child[])[]} children
 * @returns {any}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const isSvg = ["svg", "rect", "g", "title"].includes(tag);
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  fill(element, ...children);
  return element;
}

/** @type {(element: Element, ...children: (Child | Child[])[]) => void} */
export const fill = (element, ...children) => element.replaceChildren(...children.flat().flatMap((child) => (child ? [child] : [])));

/** @type {(text: string, bad?: boolean) => void} */
export function toast(text, bad = false) {
  const element = h(bad ? "div.toast.bad" : "div.toast", {}, text);
  // An open dialog covers everything else.
  (bad && document.querySelector("dialog") || document.getElementById("toasts"))?.append(element);
  setTimeout(() => element.remove(), bad ? 10000 : 4000);
}

/**
 * A button that is busy while its action runs, and shows its error.
 * @param {string} label
 * @param {() => unknown} action
 * @param {string} [kind]
 */
export function button(label, action, kind = "") {
  const element = h(`button.${kind}`, { type: "button", onclick }, label);
  async function onclick() {
    if (element.ariaBusy === "true") return;
    element.ariaBusy = "true";
    await Promise.resolve().then(action).catch((error) => toast(error.message, true));
    element.ariaBusy = "false";
  }
  return element;
}

/** @type {(label: string, control: Node, hint?: string) => Node} */
export const field = (label, control, hint) => h("div.field", {}, h("label", {}, h("span", {}, label), control), hint && h("small", {}, hint));

/** @type {(status: string, label?: string) => Node} */
export const badge = (status, label = status.replace("_", " ")) => h(`span.badge.${status}`, {}, label);

/** @type {(title: string, text: Child) => Node} */
export const empty = (title, text) => h("div.empty", {}, h("h2", {}, title), h("p", {}, text));

/** @type {(title: Child | Child[], ...actions: Child[]) => Node} */
export const heading = (title, ...actions) => h("div.heading", {}, h("h1", {}, title), h("div.actions", {}, actions));

/** @type {(headers: string[], cells: (Child | Child[])[]) => Node} */
export const row = (headers, cells) => h("tr", {}, cells.map((cell, index) => h("td", { "data-label": headers[index] }, cell)));

/** @type {(headers: string[], rows: (Child | Child[])[][]) => HTMLTableElement} */
export const table = (headers, rows) =>
  h("table", {}, h("thead", {}, h("tr", {}, headers.map((text) => h("th", { scope: "col" }, text)))), h("tbody", {}, rows.map((cells) => row(headers, cells))));

/** @type {(title: string, content: (close: () => void) => Child[]) => void} */
export function dialog(title, content) {
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() });
  fill(element, h("h2", {}, title), content(() => element.close()));
  document.body.append(element);
  element.showModal();
}

/** Draws the current page again. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/**
 * An element that is drawn again every two seconds while its page shows, keeping the focus.
 * @param {AbortSignal} signal
 * @param {() => Promise<Child[]>} draw
 */
export async function live(signal, draw) {
  const element = h("div.stack", {}, await draw());
  const stale = h("p.notice.bad", { role: "alert" });
  async function again() {
    try {
      const drawn = document.hidden ? element : h("div", {}, await draw());
      stale.remove();
      if (drawn.innerHTML !== element.innerHTML && (getSelection()?.isCollapsed ?? true)) {
        const focusable = () => [...element.querySelectorAll("a, button, summary")];
        const focused = focusable().indexOf(document.activeElement);
        fill(element, [...drawn.childNodes]);
        focusable()[focused]?.focus({ preventScroll: true });
      }
    } catch (error) {
      fill(stale, `Not up to date: ${/** @type {Error} */ (error).message}`);
      element.prepend(stale);
    }
    schedule();
  }
  const schedule = () => setTimeout(() => signal.aborted || again(), element.querySelector(".running") ? 400 : 2000);
  schedule();
  return element;
}

import { h } from "./dom.js";

const SHOWN_TOKENS = 20000;

/** @param {number} count */
export const number = (count) => count.toLocaleString("en");

/** @type {(count: number, noun: string) => string} */
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} seconds */
export function span(seconds) {
  /** @type {[number, string][]} */
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

/** @param {string} at */
export function time(at) {
  const age = (Date.now() - Date.parse(at)) / 1000;
  const text = age < -1 ? `in ${span(-age)}` : age < 60 ? "just now" : `${span(age)} ago`;
  return h("time", { datetime: at, title: at }, text);
}

/** @param {import("./json.js").Raw} raw */
export function code(raw) {
  const element = h("pre", { tabindex: 0 });
  let index = 0;
  for (const [token, space] of raw.laidOut()) {
    const kind = raw.tokens[++index] === ":" ? "key" : token.startsWith('"') ? "string" : /^[\w-]/.test(token) ? "literal" : "";
    element.append(kind ? h(`span.${kind}`, {}, token) : token, space);
    if (index === SHOWN_TOKENS) {
      element.append("\n… (download it for the rest)");
      break;
    }
  }
  return element;
}

import { badge, h, table } from "./dom.js";
import { code } from "./format.js";

/** @type {Record<string, string>} */
const LABELS = { send: "would be sent", skipped: "left alone", dropped: "would be dropped", failing: "would still fail" };

/** @param {any} change */
function change({ path, before, after }) {
  /** @type {(value: import("./json.js").Raw | undefined, tag: string) => Node | string} */
  const side = (value, tag) => (value ? h(tag, {}, value.tokens.join("").slice(0, 300)) : before || after ? "—" : "changed");
  return [h("code", {}, path), side(before, "del"), side(after, "ins")];
}

/** @param {[string, any]} entry */
function plan([name, { outcome, step, error, request, changes }]) {
  const headers = Object.entries(request?.headers ?? {}).map(([header, value]) => `${header}: ${value}`);
  return h("div.plan", {},
    h("div", {}, h("b", {}, name), " ", badge(outcome, LABELS[outcome]), step && h("span.muted", {}, ` at ${step}`)),
    error && h("code.error", {}, error),
    request?.url && h("code", {}, `${request.method ?? ""} ${request.url}`),
    changes && (changes.length ? table(["Differs in", "Last time", "Now"], changes.map(change)) : h("p.muted", {}, "The same as last time.")),
    request && h("details", {}, h("summary", {}, "The request"), headers.length > 0 && h("pre", {}, headers.join("\n")), code(request.content)));
}

/** @param {any} rehearsal */
export const rehearsal = ({ destinations, error }) => (destinations ? Object.entries(destinations).map(plan) : [h("code.error", {}, error ?? "Too large to show here.")]);

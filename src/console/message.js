// One message: what it was, what became of it, and an editor to repair it.
import { call, get, query } from "./api.js";
import { clearDialog, exportDialog, restoreDialog } from "./bulk.js";
import { badge, button, field, fill, h, heading, refresh, table, toast } from "./dom.js";
import { code, plural, time } from "./format.js";
import { rehearsal } from "./rehearsal.js";

/** @type {(title: string, ...content: any[]) => Node} */
const card = (title, ...content) => h("section.card", { "aria-label": title }, h("h2", {}, title), ...content);

/** @param {import("./dom.js").Route} route */
export async function message({ id: named }) {
  const message = await get(`messages/${named}`);
  const { id, key, channel, status, received_at, dropped_by, original, edit, context, failures, processors, destinations, history } = message;
  const actions = {
    dead: [button("Download…", () => exportDialog({ id }, `${id}/body`, id)), button("Clear…", () => clearDialog({ id }, false))],
    cleared: [button("Delete for good…", () => clearDialog({ id }, true)), button("Restore…", () => restoreDialog({ id }), "primary")],
  }[/** @type {string} */ (status)];
  const parts = [...(processors ? [["processors", processors]] : []), ...Object.entries(destinations)];
  /** @type {(event: any) => import("./dom.js").Child[]} */
  const event = ({ at, action, reason, job }) => [time(at), action, reason, job && h("a", { href: `#/jobs/${job}` }, job)];
  return [
    heading([key ?? id, " ", badge(status)], ...(actions ?? [])),
    h("div.facts", {}, h("span", {}, `Channel ${channel}`), h("span", {}, "Received ", time(received_at)), h("span", {}, `Id ${id}`), dropped_by && h("span", {}, `Dropped by ${dropped_by}`)),
    ...failures.map(failure),
    h("div.columns", {}, payload("Original", original), context ? payload(failures.length ? "At the failure" : "To be sent", context) : edit && payload("Edited", edit)),
    status === "dead" && editor(message),
    card("Deliveries", parts.length ? parts.map(delivery) : h("p.muted", {}, "It reached no destination.")),
    history.length > 0 && card("History", table(["When", "Action", "Reason", "Job"], history.map(event))),
  ];
}

/** @param {any} failure */
const failure = ({ step, kind, error, cause }) =>
  h("div.notice.bad", {}, h("div.heading", {}, h("span", {}, h("b", {}, step), " ", badge(kind)), h("a", { href: `#/letters${query({ cause })}` }, "Others with this cause")), h("code", {}, error));

/** @type {(title: string, view: any) => Node} */
function payload(title, view) {
  if (!view) return card(title, h("p.muted", {}, "The body was not kept."));
  const fields = ["properties", "metadata"].filter((name) => view[name]?.tokens.length > 2);
  return card(title, h("div.facts", {}, view.content_type, !view.content && " as base64"), view.content ? code(view.content) : h("pre", {}, view.content_base64),
    fields.map((name) => h("details", {}, h("summary", {}, name), code(view[name]))));
}

/** @param {any} entry */
function delivery([name, { status, skipped_by, next_attempt_at, order, attempts, context }]) {
  /** @type {(attempt: any) => import("./dom.js").Child[]} */
  const attempt = ({ at, duration_ms, http_status, error, response, url }) =>
    [time(at), `${duration_ms} ms`, badge(error ? "dead" : "delivered", String(http_status ?? (error ? "failed" : "ok"))), h("div", {}, url && h("div.muted", {}, url), h("code", {}, response ?? error))];
  return h("div.plan", {},
    h("div", {}, h("b", {}, name), " ", badge(status)),
    h("div.facts", {}, skipped_by && h("span", {}, `Skipped by ${skipped_by}`), next_attempt_at && h("span", {}, "Due ", time(next_attempt_at)),
      order?.held_by && h("a", { href: `#/messages/${order.held_by}` }, `Waits behind ${order.held_by}`),
      order?.next && h("a", { href: `#/messages/${order.next}` }, `${plural(order.waiting_behind, "message")} waiting behind it`)),
    attempts.length > 0 && table(["Attempt", "Took", "Result", "Answer"], attempts.map(attempt)),
    context?.content && h("details", {}, h("summary", {}, "Its own content"), code(context.content)));
}

/** @param {any} message */
function editor({ id, original, edit }) {
  const current = edit ?? original;
  const unchanged = current?.content?.pretty() ?? JSON.stringify(current?.content_base64 ?? "");
  const content = h("textarea", { rows: Math.min(18, unchanged.split("\n").length + 1), spellcheck: "false" }, unchanged);
  const [reason, shown] = [h("input"), h("div.stack", { "aria-live": "polite" })];
  /** @param {boolean} dry_run */
  function send(dry_run) {
    const options = JSON.stringify({ dry_run, reason: reason.value || null });
    if (content.value === unchanged) return call("POST", `dead-letters/${id}/replay`, {}, options);
    // Parsed only to check it. The text itself is sent, so that its numbers keep their digits.
    JSON.parse(content.value);
    return call("POST", `dead-letters/${id}/replay`, {}, `{"content":${content.value},${options.slice(1)}`);
  }
  async function replay() {
    const { status } = await send(false);
    toast(status === "dead" ? "It failed again." : `The message is ${status}.`, status === "dead");
    refresh();
  }
  const rehearse = async () => fill(shown, rehearsal(await send(true)));
  return card("Repair and replay", field("Content", content, edit ? "This is the latest edit. The original is kept." : "The original is kept."),
    h("div.submit", {}, field("Reason", reason), h("div.actions", {}, button("Rehearse", rehearse), button("Replay", replay, "primary"))), shown);
}

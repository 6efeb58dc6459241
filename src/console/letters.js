// Lists of dead letters, and of any messages.
import { get, query } from "./api.js";
import { clearDialog, exportDialog, replayDialog, restoreDialog } from "./bulk.js";
import { badge, button, empty, field, fill, h, heading, row, table } from "./dom.js";
import { time } from "./format.js";

const HEADERS = ["Message", "Channel", "Status", "Outcome", "Received"];
const FIELDS = [
  ["q", "Text", "in body or error"],
  ["where", "jq condition", ".total > 100"],
  ["channel", "Channel", ""],
  ["destination", "Destination", ""],
  ["key", "Key", ""],
  ["since", "Since", "2h, or a date"],
  ["until", "Until", ""],
];

/** @param {any} message */
function cells({ id, key, channel, status, failures, dropped_by, destinations, received_at }) {
  const waiting = Object.entries(destinations).filter(([, it]) => it.last_error).map(([step, it]) => ({ step, error: it.last_error }));
  const errors = [...failures, ...waiting].map(({ step, error }) => h("div.clipped", {}, h("b", {}, step), " ", h("code", {}, error)));
  const otherwise = dropped_by ? `Dropped by ${dropped_by}` : Object.keys(destinations).join(", ");
  return [h("a", { href: `#/messages/${id}` }, key ?? id), channel, badge(status), errors.length ? errors : otherwise, time(received_at)];
}

/** @type {(path: string, params: import("./api.js").Params, nothing: Node) => Promise<Node>} */
async function list(path, params, nothing) {
  const [rows, footer] = [table(HEADERS, []), h("div.more")];
  const element = h("div.card.flush");
  /** @param {string} cursor */
  async function load(cursor) {
    const { items, next_cursor } = await get(path, { ...params, limit: "50", cursor });
    rows.tBodies[0].append(...items.map((/** @type {any} */ item) => row(HEADERS, cells(item))));
    fill(footer, next_cursor && button(items.length < 50 ? "Search further back" : "Show more", () => load(next_cursor)));
    if (rows.tBodies[0].rows.length) rows.isConnected || fill(element, rows, footer);
    else fill(element, next_cursor ? [empty("No match yet", "The newest were searched."), footer] : nothing);
  }
  await load("");
  return element;
}

/** @param {import("./dom.js").Route} route */
export async function letters({ params }) {
  const { trash, ...filter } = params;
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = `#/letters${query({ ...params, .../** @type {any} */ (Object.fromEntries(new FormData(form))) })}`;
  };
  const inputs = FIELDS.map(([name, label, placeholder]) => field(label, h("input", { name, placeholder, value: params[name], autocomplete: "off", spellcheck: "false" })));
  const form = h("form.card.filters", { onsubmit }, inputs, h("button", {}, "Filter"));
  const others = Object.keys(filter).filter((name) => !FIELDS.some(([shown]) => shown === name));
  const chips = others.map((name) => h("a.chip", { href: `#/letters${query({ ...params, [name]: "" })}`, title: "Remove this condition" }, `${name}: ${params[name]} ✕`));
  /** @type {(label: string, value: string) => Node} */
  const tab = (label, value) => h("a", { href: `#/letters${query({ ...filter, trash: value })}`, "aria-current": value === (trash ?? "") && "true" }, label);
  const actions = trash
    ? [button("Delete for good…", () => clearDialog(filter, true)), button("Restore…", () => restoreDialog(filter), "primary")]
    : [button("Export…", () => exportDialog(filter)), button("Clear…", () => clearDialog(filter, false)), button("Replay…", () => replayDialog(filter), "primary")];
  const nothing = empty(trash ? "The trash is empty" : "No dead letters", query(filter) ? "Nothing matches this filter." : "Whatever fails for good will be kept here.");
  const found = await list("dead-letters", params, nothing).catch((error) => h("p.notice.bad", { role: "alert" }, error.message));
  return [heading("Dead letters", ...actions), form, h("div.actions", {}, h("div.tabs", {}, tab("Dead", ""), tab("Trash", "true")), chips), found];
}

/** @param {import("./dom.js").Route} route */
export async function lookUp({ params }) {
  const isId = /^\d{15,18}$/.test(params.key ?? "") && (await get("messages", { id: params.key })).items.length > 0;
  const nothing = empty("No such message", "It never arrived, or it finished and is past its retention.");
  const title = ["Messages ", h("small", {}, Object.values(params).join(", "))];
  return [heading(title), await list("messages", isId ? { id: params.key } : params, nothing)];
}

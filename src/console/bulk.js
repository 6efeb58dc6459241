// Dialogs that act on every letter that a filter chooses. Each says how many those are first.
import { call, download, get } from "./api.js";
import { button, dialog, field, fill, h, refresh, toast } from "./dom.js";
import { plural } from "./format.js";
import { follow, results } from "./jobs.js";

/** @typedef {import("./api.js").Params} Params */

/** @type {(filter: Params) => Promise<number>} */
const count = async (filter) => (await get("dead-letters/count", filter)).count;

/**
 * Also gives a filter for just those letters: what dies while the dialog is open was not agreed to.
 * @type {(chosen: Params) => Promise<[number, Params]>}
 */
async function countAndPin(chosen) {
  const { count, until } = await get("dead-letters/count", chosen);
  return [count, chosen.id ? chosen : { ...chosen, until }];
}

/** @type {(close: () => void, ...buttons: Node[]) => Node} */
const footer = (close, ...buttons) => h("div.actions.end", {}, button("Cancel", close, "quiet"), buttons);

/** @param {Params} chosen */
export async function replayDialog(chosen) {
  const [dead, filter] = await countAndPin(chosen);
  const letters = plural(dead, "letter");
  const patch = h("textarea", { rows: 2, placeholder: '.region = "eu"', spellcheck: "false" });
  const [rate, reason, shown] = [h("input", { type: "number", min: 0.001, step: "any", placeholder: "No limit" }), h("input"), h("div.stack")];
  /** @param {boolean} dry_run */
  const start = (dry_run) => {
    const body = { dry_run, patch: patch.value.trim() || null, reason: reason.value || null, rate: rate.value && !dry_run ? Number(rate.value) : null };
    return call("POST", "dead-letters/replay", { ...filter, all: "true" }, JSON.stringify(body));
  };
  const rehearse = async () => follow(await start(true), (job) => shown.isConnected && (fill(shown, results(job)), true));
  const replay = async () => (location.hash = `#/jobs/${(await start(false)).id}`);
  dialog(`Replay ${letters}`, (close) => [
    h("p.muted", {}, "Ten go first, and the job halts if most of them fail. Destinations that already have a message are skipped."),
    field("Patch (jq, optional)", patch, "Changes each letter's content. The originals are kept."),
    h("div.columns", {}, field("Letters a second", rate), field("Reason", reason)),
    shown,
    footer(close, button("Rehearse", rehearse), button(`Replay ${letters}`, replay, "primary")),
  ]);
}

/**
 * @param {{ verb: string, count: number, text: string, kind: string, extra?: Node }} words
 * @param {(reason: string) => Promise<string>} act Gives what to say afterwards.
 */
function confirm({ verb, count, text, kind, extra }, act) {
  const [reason, title] = [h("input"), `${verb} ${plural(count, "letter")}`];
  const go = async () => {
    toast(await act(reason.value.trim()));
    refresh();
  };
  dialog(title, (close) => [h("p.muted", {}, text), extra, field("Reason", reason), footer(close, button(title, go, kind))]);
}

/** @type {(chosen: Params, purge: boolean) => Promise<void>} */
export async function clearDialog(chosen, purge) {
  const [dead, filter] = await countAndPin(chosen);
  const text = purge ? "This deletes the matching letters, dead or in the trash. It cannot be undone." : "They stay in the trash for 7 days, where you can restore them.";
  const total = dead + (purge ? await count({ ...filter, trash: "true" }) : 0);
  confirm({ verb: purge ? "Delete" : "Clear", count: total, text, kind: "danger" }, async (reason) => {
    const { cleared } = await call("DELETE", "dead-letters", { ...filter, all: "true", purge: String(purge), reason });
    return `${purge ? "Deleted" : "Cleared"} ${plural(cleared, "letter")}.`;
  });
}

/** @param {Params} filter */
export async function restoreDialog(filter) {
  confirm({ verb: "Restore", count: await count({ ...filter, trash: "true" }), text: "They become dead letters again.", kind: "primary" }, async (reason) => {
    const { restored } = await call("POST", "dead-letters/restore", { ...filter, all: "true", reason });
    return `Restored ${plural(restored, "letter")}.`;
  });
}

/** @type {(filter: Params, path?: string, name?: string) => Promise<void>} */
export async function exportDialog(filter, path = "export", name = "dead-letters.jsonl") {
  const reveal = h("input", { type: "checkbox" });
  const extra = h("label.check", {}, reveal, "Include redacted fields. This is recorded in the history.");
  confirm({ verb: "Download", count: await count(filter), text: "You get the true bytes, with nothing masked.", kind: "primary", extra }, async (reason) => {
    await download(`dead-letters/${path}`, { ...(path === "export" && filter), reveal: String(reveal.checked), reason }, name);
    return `Saved as ${name}.`;
  });
}

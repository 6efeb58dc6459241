import { get, query } from "./api.js";
import { replayDialog } from "./bulk.js";
import { badge, button, empty, h, heading, live } from "./dom.js";
import { number, time } from "./format.js";

/** @param {import("./dom.js").Route} route */
export async function causes({ params, signal }) {
  const scope = [params.channel, params.destination].filter(Boolean).join(" → ");
  const body = await live(signal, async () => {
    const { items } = await get("causes", params);
    return items.length ? items.map(cause) : [empty("Nothing is failing", "Dead letters and retries will be grouped here by what went wrong.")];
  });
  return [heading(["Causes ", scope && h("small", {}, scope)], scope && h("a", { href: "#/causes" }, "Show all")), body];
}

/** @param {any} cause */
function cause({ id, channel, destination, step, error, count, retrying, first_at, last_at, example }) {
  const filter = { cause: id, ...(destination && { channel, destination }) };
  const path = [channel, destination, step !== destination && step].filter(Boolean).join(" → ");
  return h("article.card.cause", {},
    h(`div.count.${count ? "bad" : "warn"}`, {}, h("strong", {}, number(count || retrying)), h("span", {}, count ? "dead" : "retrying")),
    h("div.what", {},
      h("h2", {}, path, " ", example.kind && badge(example.kind), count > 0 && retrying > 0 && badge("pending", `${number(retrying)} retrying`)),
      h("code.error", {}, error),
      h("div.facts", {}, h("span", {}, "First ", time(first_at)), h("span", {}, "Last ", time(last_at)), h("a", { href: `#/messages/${example.id}` }, "Example"))),
    count > 0 && h("div.actions", {}, h("a.button", { href: `#/letters${query(filter)}` }, "Letters"), button("Replay…", () => replayDialog(filter), "primary")));
}

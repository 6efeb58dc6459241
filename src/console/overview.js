import { call, get, query } from "./api.js";
import { badge, button, h, heading, live, refresh } from "./dom.js";
import { number, plural, span } from "./format.js";

const PERIODS = ["1h", "24h", "7d"];

/** @param {import("./dom.js").Route} route */
export async function overview({ params, signal }) {
  const since = PERIODS.includes(params.since) ? params.since : PERIODS[0];
  const body = await live(signal, async () => {
    const [{ items }, timeline] = await Promise.all([get("channels"), get("timeline", { since })]);
    /** @type {(count: string) => number} */
    const sum = (count) => items.reduce((/** @type {number} */ total, /** @type {any} */ channel) => total + channel.counts[count], 0);
    /** @type {(label: string, count: string, href: string, kind?: string) => Node} */
    const tile = (label, count, href, kind = "") =>
      h(`a.card.tile.${sum(count) ? kind : ""}`, { href }, h("span", {}, label), h("strong", {}, number(sum(count))));
    const tiles = [
      tile("Dead letters", "dead", "#/causes", "bad"),
      tile("Pending", "pending", "#/messages?status=pending", "warn"),
      tile("Delivered", "delivered", "#/messages?status=delivered"),
      tile("Dropped", "dropped", "#/messages?status=dropped"),
    ];
    const troubledFirst = items.toSorted((/** @type {any} */ a, /** @type {any} */ b) => Math.sign(b.counts.dead) - Math.sign(a.counts.dead));
    return [h("div.tiles", {}, tiles), chart(timeline, since), ...troubledFirst.map(channel)];
  });
  return [heading("Overview"), body];
}

/** @type {(timeline: any, since: string) => Node} */
function chart(timeline, since) {
  const [start, step] = [Date.parse(timeline.since), timeline.step_seconds * 1000];
  const bars = Array.from({ length: Math.max(1, Math.floor((Date.now() - start) / step) + 1) }, () => ({ died: 0, retried: 0 }));
  for (const bucket of timeline.buckets) {
    const bar = bars[Math.min(bars.length - 1, (Date.parse(bucket.start) - start) / step)];
    bar.died += bucket.died;
    bar.retried += bucket.retried;
  }
  const most = Math.max(...bars.map((bar) => bar.died + bar.retried));
  /** @type {(count: number) => number} */
  const height = (count) => (count ? Math.max(2, (count / most) * 96) : 0);
  const shapes = bars.map(({ died, retried }, index) => {
    const place = { x: index * 10 + 1, width: 8 };
    const label = `${new Date(start + index * step).toLocaleString()}: ${number(died)} died, ${number(retried)} retried`;
    return h("g", {}, h("title", {}, label), h("rect.base", { ...place, y: 99, height: 1 }),
      h("rect.retried", { ...place, y: 100 - height(died) - height(retried), height: height(retried) }),
      h("rect.died", { ...place, y: 100 - height(died), height: height(died) }));
  });
  const summary = most ? `Up to ${number(most)} in ${span(timeline.step_seconds)}` : "None";
  const periods = PERIODS.map((period) => h("a", { href: `#/${query({ since: period })}`, "aria-current": period === since && "true" }, period));
  return h("section.card", {},
    h("div.heading", {}, h("h2", {}, "Failures ", h("small", {}, summary)),
      h("div.actions", {}, h("span.legend.died", {}, "died"), h("span.legend.retried", {}, "retried"), h("div.tabs", {}, periods))),
    h("svg.chart", { viewBox: `0 0 ${bars.length * 10} 100`, preserveAspectRatio: "none", role: "img", "aria-label": `Failures over ${since}. ${summary}` }, shapes),
    h("div.axis", {}, h("span", {}, `${since} ago`), h("span", {}, "now")));
}

/** @type {(label: string, path: string) => Node} */
const control = (label, path) => button(label, () => call("POST", path).then(refresh), "quiet");

/** @param {any} channel */
function channel({ name, paused, source, processors, counts, refusals, destinations, oldest_pending_seconds: waited }) {
  /** @type {(path: string, paused: boolean) => Node | null} */
  const pause = (path, paused) => processors && control(paused ? "Resume" : "Pause", `${path}/${paused ? "resume" : "pause"}`);
  const ends = Object.entries(destinations).map(([destination, { state, outage, delivered, pending, dead }]) => {
    const path = `channels/${name}/destinations/${destination}`;
    const health = state === "active" ? (dead || pending ? "attention" : "healthy") : state;
    return h(`li.node.${health}`, {},
      h("div.heading", {}, h("span", {}, h("b", {}, destination), " ", badge(health, health === "attention" ? (dead ? "has dead letters" : "has a backlog") : health)),
        h("div.actions", {}, pending > 0 && control("Retry now", `${path}/retry`), !paused && pause(path, state === "paused"))),
      h("div.facts", {}, h("span", {}, `${number(delivered)} delivered`), pending > 0 && h("span.warn", {}, `${number(pending)} waiting`),
        dead > 0 && h("a.bad", { href: `#/causes${query({ channel: name, destination })}` }, `${number(dead)} dead`),
        outage && h("code.bad.clipped", { title: outage.error }, outage.error)));
  });
  const start = h("li.node.source", {}, h("b", {}, source?.kind ?? "handed on"), h("div.facts", {}, `${number(counts.accepted)} accepted`,
    source?.outage && h("code.bad.clipped", { title: source.outage.error }, source.outage.error)));
  return h("section.card", { "aria-label": name },
    h("div.heading", {},
      h("h2", {}, name, " ", paused && badge("paused"), !processors && badge("cleared", "not in the config")),
      h("div.actions", {}, waited > 5 && h("span.warn", {}, `Oldest waiting: ${span(waited)}`),
        counts.dead > 0 && h("a.bad", { href: `#/causes${query({ channel: name })}` }, plural(counts.dead, "dead letter")), pause(`channels/${name}`, paused))),
    h("div.pipeline", {}, h("ol.steps", {}, start, (processors ?? []).map((/** @type {string} */ step) => h("li.node.step", {}, step))), h("ul.ends", {}, ends)),
    refusals.map((/** @type {any} */ { count, detail, last_at: last }) => h("div.facts", {},
      h("span.warn", {}, `${number(count)} refused, last at ${new Date(last).toLocaleString()}`), h("code.clipped", { title: detail }, detail))));
}

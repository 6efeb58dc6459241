import { call, get } from "./api.js";
import { badge, button, empty, h, heading, live, refresh, table } from "./dom.js";
import { number, time } from "./format.js";
import { rehearsal } from "./rehearsal.js";

const OUTCOMES = ["succeeded", "dropped", "failed"];
const REHEARSED = ["would be sent", "would be dropped", "would still fail"];
/** @type {Record<string, string[]>} */
const CONTROLS = { running: ["Pause", "Cancel"], paused: ["Resume", "Cancel"], halted: ["Resume", "Cancel"] };

/** @param {any} job */
function progress(job) {
  const done = job.succeeded + job.dropped + job.failed;
  const parts = OUTCOMES.map((outcome) => {
    const part = h(`span.${outcome}`);
    part.style.width = `${(job[outcome] / Math.max(1, job.total)) * 100}%`;
    return part;
  });
  return h("div.progress", { role: "progressbar", "aria-label": "Progress", "aria-valuenow": done, "aria-valuemax": job.total }, parts);
}

/** @type {(job: any) => string} */
const title = ({ dry_run, kind }) => (dry_run ? "Rehearsal" : kind[0].toUpperCase() + kind.slice(1));

/**
 * Gives `show` the job until it stops running, or `show` has had enough.
 * @type {(job: any, show: (job: any) => boolean) => Promise<void>}
 */
export async function follow(job, show) {
  while (show(job) && job.status === "running") {
    await new Promise((resolve) => setTimeout(resolve, 250));
    job = await get(`jobs/${job.id}`);
  }
}

/** @param {any} job */
export function results(job) {
  const labels = job.dry_run ? REHEARSED : OUTCOMES;
  const totals = OUTCOMES.map((outcome, index) => h(`span.legend.${outcome}`, {}, `${number(job[outcome])} ${labels[index]}`));
  const examples = OUTCOMES.toReversed().flatMap((outcome) => (job.examples?.[outcome] ?? []).slice(0, job.dry_run ? 1 : 3));
  /** @type {(example: any) => Node} */
  const example = (example) => h("div.example", {}, h("a", { href: `#/messages/${example.id}` }, `Example: ${example.id}`), rehearsal(example));
  return [progress(job), h("div.facts", {}, totals, h("span", {}, `of ${number(job.total)}`)), ...examples.map(example)];
}

/** @param {import("./dom.js").Route} route */
export async function jobs({ signal }) {
  /** @type {(job: any) => import("./dom.js").Child[]} */
  const cells = (job) => [
    h("a", { href: `#/jobs/${job.id}` }, title(job)),
    badge(job.status),
    h("div", {}, progress(job), h("small", {}, `${number(job.succeeded + job.dropped + job.failed)} of ${number(job.total)}`)),
    job.reason ?? h("code", {}, job.filter),
    time(job.created_at),
  ];
  const body = await live(signal, async () => {
    const { items } = await get("jobs", { limit: "50" });
    return [h("div.card.flush", {}, items.length ? table(["Job", "Status", "Progress", "For", "Started"], items.map(cells)) : empty("No jobs", "Bulk replays and rehearsals are followed here."))];
  });
  return [heading("Jobs"), body];
}

/** @param {import("./dom.js").Route} route */
export async function job({ id, signal }) {
  const draw = async () => {
    const job = await get(`jobs/${id}`);
    const controls = (CONTROLS[job.status] ?? []).map((label) => button(label, () => call("POST", `jobs/${job.id}/${label.toLowerCase()}`).then(refresh), label === "Resume" ? "primary" : ""));
    return [
      heading([title(job), " ", badge(job.status)], ...controls, h("a.button", { href: "#/letters" }, "Dead letters")),
      h("div.facts", {}, h("span", {}, "Started ", time(job.created_at)), job.rate && h("span", {}, `${number(job.rate)} a second`), job.reason && h("span", {}, job.reason), h("code", {}, job.filter)),
      job.halted_by && h("div.notice.bad", {}, h("b", {}, "Halted"), h("code", {}, job.halted_by)),
      h("section.card", {}, results(job)),
    ];
  };
  return [await live(signal, draw)];
}

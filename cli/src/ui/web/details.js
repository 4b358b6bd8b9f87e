// One job, with its roles, pods, injected conf and Events.

/** @import { Details, Job } from "./api.js" */
/** @import { Child } from "./dom.js" */
import { element } from "./dom.js";
import * as format from "./format.js";
import { badge } from "./parts.js";

/**
 * @param {string} id
 * @param {Job | null} job
 * @param {Details | string} details Or why there are none.
 * @param {string} now
 */
export function jobPanel(id, job, details, now) {
  const header = element(
    "header",
    {},
    element("p", {}, job ? `${job.kind} in ${job.namespace}` : "Job"),
    element("h2", { id: "job-name" }, job?.name ?? id),
    job && badge(job.state),
    job?.blocked === true && badge("Blocked"),
    element("button.button", { type: "button", "aria-label": "Close", title: "Close (Escape)" }, "×"),
  );
  if (!job) return [header, element("p.none", {}, "The cluster no longer holds this job.")];
  return [
    header,
    job.reason &&
      element("p.why", { "data-key": "why", "data-state": job.blocked ? "Blocked" : job.state }, job.reason),
    facts(job, now),
    ...(typeof details === "string" ? [element("p.none", {}, details)] : tables(details)),
  ];
}

/**
 * @param {Job} job
 * @param {string} now
 */
function facts(job, now) {
  const doubt = format.DOUBTS[job.order ?? "exact"];
  const all = {
    Queue: `${format.queue(job)} on ${job.backend}`,
    Mode: job.mode === "report" && "report: the job runs without being queued",
    Place: job.position !== null && `${job.position}${doubt && `, ${doubt}`}`,
    Behind: job.behind,
    "Expected start": (job.position !== null || job.state === "Waiting") && format.expectedStart(job, now),
    Size: format.resources(job.requests),
    "Short of": format.resources(job.short),
    Pods: !format.isOver(job) && format.pods(job),
    "Priority class": job.priorityClass,
    "Time limit": job.timeLimitSeconds !== null && format.duration(job.timeLimitSeconds),
    Created: job.createdAt && format.moment(job.createdAt),
    Waited: job.waitedSeconds !== null && format.duration(job.waitedSeconds),
    Started: job.startedAt && format.moment(job.startedAt),
    Ended: job.endedAt && format.moment(job.endedAt),
    "Backend says": job.backendReason,
    Gang: job.gang,
  };
  const known = Object.entries(all).filter(([, value]) => value);
  return element(
    "dl",
    {},
    ...known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
  );
}

/** @param {Details} details */
function tables({ roles, pods, allPods, sparkConf, events }) {
  return [
    table(
      "roles",
      "Roles",
      ["Role", "Pods", "Each"],
      roles.map((role) => [role.name, String(role.count), format.resources(role.requests)]),
    ),
    table(
      "pods",
      allPods > pods.length ? `Pods: the first ${pods.length} of ${format.count(allPods)}` : "Pods",
      ["Pod", "Role", "State", "Node"],
      pods.map((pod) => [pod.name, pod.role, badge(pod.state), pod.node ?? "–"]),
    ),
    table(
      "conf",
      "Injected conf",
      [],
      Object.entries(sparkConf).map(([key, value]) => [
        element("div", {}, element("span", {}, `${key}=`), element("wbr"), value),
      ]),
    ),
    table(
      "events",
      "Events",
      ["Time", "Event", "Message"],
      events.map((event) => [event.time && format.moment(event.time), event.reason, event.message]),
    ),
  ];
}

/**
 * @param {string} id
 * @param {string} caption
 * @param {string[]} titles
 * @param {Child[][]} rows
 */
function table(id, caption, titles, rows) {
  const row = (/** @type {string} */ tag, /** @type {Child[]} */ cells) =>
    element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return (
    rows.length > 0 &&
    element(
      "table",
      { id, "data-key": id },
      element("caption", {}, caption),
      titles.length > 0 && element("thead", {}, row("th", titles)),
      element("tbody", {}, ...rows.map((cells) => row("td", cells))),
    )
  );
}

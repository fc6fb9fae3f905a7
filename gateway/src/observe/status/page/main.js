// Polls the gateway or the dashboard, and redraws when the data or the filter changes.

import { isBeingRead, showDecisions } from "./decisions.js";
import { duration, keepingFocus } from "./elements.js";
import { followFilter, is, showFilter } from "./filter.js";
import { merge, replicasOf } from "./merge.js";
import { showNotices } from "./notices.js";
import { showOverview } from "./overview.js";
import { showExceptions, showShadows } from "./waivers.js";
import { showWouldDeny } from "./would-deny.js";

const POLL_MILLISECONDS = 2000;
const TIMEOUT_MILLISECONDS = 10000;
const STALE_MILLISECONDS = 8000;

const [pause, age] = ["pause", "age"].map((id) => document.getElementById(id));
/** The replicas, the problems of reading them, and when they arrived. */
let data;
/** The data from which the list of decisions was drawn. */
let listed;
let paused = false;
let unreachable = false;
let isPlaced = false;

async function read(name) {
  const response = await fetch(`status/${name}.json`, { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

/** Returns nothing if a reload falls between a gateway's two answers. */
async function fetchData() {
  const activity = await read("activity");
  if (activity.replicas) {
    const replicas = replicasOf(activity);
    const isEmpty = replicas.every(({ state }) => state === "ended");
    const problem = activity.problem ? `Replicas may be missing: ${activity.problem}` : isEmpty && "The gateway has no Pods.";
    return { replicas, problems: problem ? [problem] : [], arrived: Date.now() };
  }
  const [before] = data?.replicas ?? [];
  const isCurrent = activity.hash === before?.activity?.hash && activity.started === before.activity.started;
  const configuration = isCurrent ? before.configuration : await read("configuration");
  const replicas = [{ state: "answering", age: 0, activity, configuration }];
  return configuration.hash === activity.hash ? { replicas, problems: [], arrived: Date.now() } : undefined;
}

async function poll() {
  try {
    if (paused || (document.hidden && data)) return;
    const latest = await fetchData().catch(() => null);
    if (paused) return;
    unreachable = latest === null;
    data = latest ?? data;
    // Rows are held still for their reader, but not those of a process that has gone.
    const runs = (some) => String(some?.replicas.map(({ activity }) => activity?.started));
    draw({ decisions: !isBeingRead() || runs(data) !== runs(listed) });
  } finally {
    setTimeout(poll, POLL_MILLISECONDS);
  }
}

function draw({ decisions }) {
  const silence = unreachable ? ["The gateway does not answer, so what you see may be out of date. Trying again."] : [];
  keepingFocus(() => {
    showNotices(data?.replicas ?? [], [...silence, ...(data?.problems ?? [])]);
    if (!data) return;
    const view = merge(data.replicas.filter(({ name }) => is("replica", name)));
    const found = [...view.decisions, ...view.routes.flatMap(({ objections }) => objections)];
    showFilter([...found.map(({ namespace }) => namespace), ...view.exceptions.flatMap(({ namespaces }) => namespaces)]);
    showOverview(view);
    showWouldDeny(view);
    showExceptions(view);
    showShadows(view);
    if (decisions) showDecisions(view);
    if (decisions) listed = data;
  });
  for (const link of document.querySelectorAll("nav a")) link.hidden = document.querySelector(link.hash).hidden;
  showAge();
  // The browser went to the URL's section while the page was still empty.
  if (!isPlaced && data?.replicas.some(({ activity }) => activity)) {
    isPlaced = true;
    const section = document.getElementById(location.hash.slice(1));
    section?.scrollIntoView();
    section?.focus({ preventScroll: true });
  }
}

function showAge() {
  const since = ({ arrived }) => Date.now() - arrived;
  const old = (milliseconds) => `${duration(1e6 * Math.max(1, Math.round(milliseconds / 1000))).replace(".0", "")} old`;
  const running = data?.replicas.filter(({ state }) => state !== "ended") ?? [];
  const answering = running.filter(({ state }) => state === "answering");
  const ages = (answering.length ? answering : (data?.replicas ?? [])).flatMap((one) => (one.activity ? [one.age / 1000] : []));
  const oldest = ages.length ? since(data) + Math[answering.length ? "max" : "min"](...ages) : undefined;
  const missing = running.filter(({ state }) => state === "missing").length;
  const [tone, text] =
    oldest === undefined ? [unreachable || missing ? "bad" : "plain", "No data yet"]
    : paused ? ["warn", `Paused: data is ${old(oldest)}`]
    : unreachable || !answering.length || oldest > STALE_MILLISECONDS ? ["bad", `No answer: data is ${old(oldest)}`]
    : missing ? ["bad", `${missing} of ${running.length} replicas missing`]
    : since(listed) > 2 * POLL_MILLISECONDS && listed !== data ? ["warn", `Held while you read: decisions are ${old(since(listed))}`]
    : ["good", "Live"];
  Object.assign(age, { className: `badge ${tone}`, textContent: text });
}

pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Resume" : "Pause";
  showAge();
});
followFilter(() => draw({ decisions: true }));
setInterval(showAge, 1000);
poll();

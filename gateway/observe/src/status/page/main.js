// Polls the gateway or the dashboard, and redraws when the data or the filter changes.

import { isBeingRead, showDecisions } from "./decisions.js";
import { duration, keepingFocus } from "./elements.js";
import { chosen, followFilter, showFilter } from "./filter.js";
import { showNotices } from "./notices.js";
import { showOverview } from "./overview.js";
import { showExceptions, showShadows } from "./waivers.js";
import { showWouldDeny } from "./would-deny.js";

const POLL_MILLISECONDS = 2000;
const TIMEOUT_MILLISECONDS = 10000;
const STALE_MILLISECONDS = 8000;
const NO_FIGURES = { reviews: {}, backends: [], routes: [], exceptions: [], decisions: [], forgotten: {} };

const [pause, age] = ["pause", "age"].map((id) => document.getElementById(id));
/** The view, with the replica that it was asked for and the time at which it arrived. */
let data;
/** The data from which the list of decisions was drawn. */
let listed;
let paused = false;
let unreachable = false;
let isPlaced = false;
/** When the page last began to ask again, after a time in which it had no reason to. */
let resumed = 0;

async function read(replica) {
  const response = await fetch(`status/view.json?${new URLSearchParams({ replica })}`, { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return { ...(await response.json()), replica, arrived: Date.now() };
}

async function refresh() {
  const { replica } = chosen;
  const latest = await read(replica).catch(() => null);
  if (replica !== chosen.replica || (paused && replica === data?.replica)) return;
  unreachable = latest === null;
  data = latest ?? data;
  // Rows are held still for their reader, but not those of a process that has gone.
  const runs = (some) => String([some?.replica, some?.replicas.map(({ read }) => read?.started)]);
  draw({ decisions: !isBeingRead() || runs(data) !== runs(listed) });
}

async function poll() {
  try {
    if (!paused && !(document.hidden && data)) await refresh();
  } finally {
    setTimeout(poll, POLL_MILLISECONDS);
  }
}

function resume() {
  resumed = Date.now();
  if (!paused && !document.hidden) refresh();
  showAge();
}

function draw({ decisions }) {
  const silence = unreachable ? [["bad", "The gateway does not answer, so what you see may be out of date. Trying again."]] : [];
  keepingFocus(() => {
    showNotices(data ?? { replicas: [] }, [...silence, ...(data?.notices ?? [])]);
    if (!data) return;
    const view = data.figures ?? NO_FIGURES;
    const found = [...view.decisions, ...view.routes.flatMap(({ objects }) => objects)];
    showFilter([...found.map(({ namespace }) => namespace), ...view.exceptions.flatMap(({ namespaces }) => namespaces.filter((name) => !name.endsWith("*")))]);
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
  if (!isPlaced && data?.figures) {
    isPlaced = true;
    const section = document.getElementById(location.hash.slice(1));
    section?.scrollIntoView();
    section?.focus({ preventScroll: true });
  }
}

function showAge() {
  const since = ({ arrived }) => Date.now() - arrived;
  const old = (milliseconds) => `${duration(1000 * Math.max(1, Math.round(milliseconds / 1000))).replace(".0", "")} old`;
  const running = data?.replicas.filter(({ state }) => state !== "ended") ?? [];
  const answering = running.filter(({ state }) => state === "answering");
  const ages = (answering.length ? answering : (data?.replicas ?? [])).flatMap(({ read }) => (read ? [read.ageMs] : []));
  const oldest = ages.length ? since(data) + Math[answering.length ? "max" : "min"](...ages) : undefined;
  const missing = running.filter(({ state }) => state === "missing").length;
  const [tone, text] =
    oldest === undefined ? [unreachable || missing ? "bad" : "plain", "No data yet"]
    : paused ? ["warn", `Paused: data is ${old(oldest)}`]
    : !unreachable && data.arrived < resumed && Date.now() - resumed < STALE_MILLISECONDS ? ["warn", `Resuming: data is ${old(oldest)}`]
    : unreachable || !answering.length || oldest > STALE_MILLISECONDS ? ["bad", `No answer: data is ${old(oldest)}`]
    : missing ? ["bad", `${missing} of ${running.length} replicas missing`]
    : since(listed) > 2 * POLL_MILLISECONDS && listed !== data ? ["warn", `Held while you read: decisions are ${old(since(listed))}`]
    : ["good", "Live"];
  Object.assign(age, { className: `badge ${tone}`, textContent: text });
}

pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Resume" : "Pause";
  resume();
});
document.addEventListener("visibilitychange", resume);
followFilter(() => {
  draw({ decisions: true });
  if (chosen.replica !== data?.replica) refresh();
});
setInterval(showAge, 1000);
poll();

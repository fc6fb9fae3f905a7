// Polls the gateway, and redraws when its data or the filter changes.

import { isBeingRead, showDecisions } from "./decisions.js";
import { duration, element, update } from "./elements.js";
import { showOverview } from "./overview.js";

const POLL_MILLISECONDS = 2000;
const PATIENCE_MILLISECONDS = 10000;
const WEEK_MICROSECONDS = 7 * 86400e6;

const [filter, sort, pause, held] = ["filter", "sort", "pause", "held"].map((id) => document.getElementById(id));
let configuration;
let activity;
let paused = false;
let unreachable = false;

async function read(name) {
  const response = await fetch(`status/${name}.json`, { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

/** Takes nothing if a reload falls between the two reads. */
async function refresh() {
  const latest = await read("activity");
  const isCurrent = latest.hash === configuration?.hash && latest.started === activity.started;
  const settings = isCurrent ? configuration : await read("configuration");
  if (settings.hash === latest.hash && !paused) [configuration, activity] = [settings, latest];
}

async function poll() {
  if (!paused && !(document.hidden && activity)) {
    unreachable = await refresh().then(() => false, () => true);
    draw({ decisions: !isBeingRead() });
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

function problems() {
  const left = (activity?.certificateExpires ?? Infinity) - activity?.now;
  return [
    unreachable && "The gateway does not answer, so what you see may be out of date. Trying again.",
    ...(activity?.failingReloads ?? []).map((what) => `Reloading the ${what} failed, so the last good version is in force. The log has the cause.`),
    left <= 0 && "The serving certificate has expired.",
    left > 0 && left < WEEK_MICROSECONDS && `The serving certificate expires in ${duration(left)}.`,
  ].filter(Boolean);
}

function draw({ decisions }) {
  update(document.getElementById("problems"), problems().map((text) => element("p.bad", text)));
  if (!activity) return;
  const { now, started, hash, certificateExpires } = activity;
  document.getElementById("about").textContent = [
    `This replica, since it started ${duration(now - started)} ago`,
    `version ${configuration.version}`,
    `configuration ${hash}`,
    certificateExpires > now && `certificate valid until ${new Date(certificateExpires / 1000).toISOString().slice(0, 10)}`,
  ].filter(Boolean).join(" · ");
  const terms = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (words) => terms.every((term) => words.some((word) => word.toLowerCase().includes(term)));
  showOverview(configuration, activity, matches);
  if (decisions) showDecisions(activity.decisions, sort.value, matches);
  held.hidden = decisions;
}

function applyFilter() {
  const wanted = Object.entries({ filter: filter.value, show: sort.value }).filter(([, value]) => value);
  history.replaceState(null, "", wanted.length ? `?${new URLSearchParams(wanted)}` : location.pathname);
  draw({ decisions: true });
}

filter.addEventListener("input", applyFilter);
sort.addEventListener("change", applyFilter);
pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Resume" : "Pause";
});
document.addEventListener("click", ({ target }) => {
  if (target.dataset.filter === undefined) return;
  filter.value = filter.value === target.dataset.filter ? "" : target.dataset.filter;
  applyFilter();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === filter || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  filter.select();
});

const query = new URLSearchParams(location.search);
filter.value = query.get("filter") ?? "";
sort.value = query.get("show") ?? "";
poll();

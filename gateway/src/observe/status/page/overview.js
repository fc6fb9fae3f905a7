// The totals, the backends and the routes.

import { Listing, NO_MATCH, badge, cell, counted, duration, element, note, number, percent, purpose, selectorClauses, sum, tableRow, time, tone, update } from "./elements.js";
import { filterButton, is, matches } from "./filter.js";
import { WORST_FIRST } from "./merge.js";

const BARS = 40;

const listings = { backends: new Listing("backends"), routes: new Listing("routes") };

export const routeWords = ({ name, action, owner, description }) => [name, action, owner, description];

export function showOverview({ reviews, backends, routes }) {
  showTotals(reviews, backends.filter(({ shadowOf }) => !shadowOf));
  const isWanted = ({ name, shadowOf, owner, description, routes }) => {
    const from = routes.map((route) => route.name);
    return is("backend", name, shadowOf) && is("route", ...from) && matches([name, shadowOf, owner, description, ...from]);
  };
  // Healthy and idle ones keep the order of the file.
  const rank = ({ health }) => Math.min(WORST_FIRST.indexOf(health), WORST_FIRST.indexOf("healthy"));
  listings.backends.show(backends.filter(isWanted).sort((a, b) => rank(a) - rank(b)), backendRow, backends.length ? NO_MATCH : "The configuration has no backends.");
  listings.routes.show(
    routes.filter((route) => is("route", route.name) && is("backend", ...route.backends) && matches([...routeWords(route), ...route.backends, ...clauses(route)])),
    routeRow,
    routes.length ? NO_MATCH : "The configuration has no routes, so everything is allowed.",
  );
}

function showTotals(reviews, backends) {
  const calls = (effect) => sum(backends.map((backend) => backend.effects[effect] ?? 0));
  const tiles = [
    ["Reviews", sum(reviews), ""],
    ["Patched", reviews.patched, "patched"],
    ["Denied", reviews.denied, "denied"],
    ["Failed closed", reviews.failed, "failed"],
    ["Calls that would deny", calls("would_deny"), "would_deny"],
    ["Calls that failed open", calls("failed_open"), "failed_open"],
  ];
  const tile = ([label, value, word]) =>
    element("div", element("dt", label), element(`dd.${tone(value && word)}`, number(value)));
  update(document.getElementById("totals"), tiles.map(tile));
}

function backendRow(backend) {
  const { name, effects, failures, cache, latencies, shadowOf } = backend;
  const quantile = (q) => (latencies.length ? duration(latencies[Math.ceil(q * latencies.length) - 1]) : "–");
  const hits = (cache.hit ?? 0) + (cache.shared ?? 0);
  const unused = backend.cached ? "–" : "off";
  const causes = Object.entries(failures).map(([cause, count]) => note(`${number(count)} ${cause}`));
  const harm = (count, what, last) => count > 0 && !shadowOf && element("small", `${counted(count, "write")} ${what}`, last > 0 && [", last ", time(last)]);
  return tableRow(
    name,
    element("td.lead", filterButton("backend", name), note(backend.protocol, backend.mutating && "mutating", backend.timeout, shadowOf ? `shadow of ${shadowOf}` : `policy ${backend.failurePolicy}`), purpose(backend)),
    cell(
      "Health",
      sum(failures) ? "td.wide" : "td",
      badge(backend.health),
      backend.overridden && badge("overridden"),
      note(backend.inFlight && `${backend.inFlight} in flight`, backend.waiting && `${backend.waiting} waiting`),
      harm(effects.failed_closed, "blocked", backend.lastFailedClosed),
      harm(effects.failed_open, "let through", backend.lastFailedOpen),
    ),
    cell("Calls", "td.number", number(sum(effects)), note(backend.warnings && counted(backend.warnings, "warning"))),
    cell("Denied", "td.number", number(effects.denied), note(effects.would_deny && `${number(effects.would_deny)} would deny`)),
    cell("Failed", "td.number", number(sum(failures)), causes),
    cell("Cache hits", "td.number.hits", backend.cached && sum(cache) ? percent(hits, sum(cache)) : unused),
    cell("Median", "td.number", quantile(0.5)),
    cell("99th", "td.number.extra", quantile(0.99)),
    cell("Last calls", "td.extra", bars(backend.samples.slice(-BARS))),
  );
}

function bars(samples) {
  const longest = Math.max(1, ...samples.map(([elapsed]) => elapsed));
  const chart = element("div.bars");
  for (const [elapsed, failed] of samples) {
    const bar = chart.appendChild(element(failed ? "i.bad" : "i"));
    bar.style.height = `${Math.max(8, Math.round((100 * elapsed) / longest))}%`;
  }
  chart.role = "img";
  chart.title = `${samples.filter(([, failed]) => failed).length} of the last ${samples.length} calls failed`;
  return chart;
}

/** A line for each rule, selector and condition, and for the namespaces that confine a team. */
function clauses({ team, match: { rules, namespaceSelector, objectSelector, matchConditions } }) {
  const rule = ({ operations, apiGroups, resources }) => {
    const groups = apiGroups.map((group) => group || "core").join(", ");
    return `${operations.join(", ")} ${resources.join(", ")}${groups === "core" ? "" : ` in ${groups}`}`;
  };
  return [
    ...rules.map(rule),
    ...(team?.namespaces.length ? [`only in ${team.namespaces.join(", ")}`] : []),
    ...selectorClauses("only where namespace", team?.namespaceSelector ?? {}),
    ...selectorClauses("namespace", namespaceSelector),
    ...selectorClauses("object", objectSelector),
    ...matchConditions.map(({ expression }) => `if ${expression}`),
  ];
}

function routeRow(route) {
  const chip = ({ backend, effects }) => {
    const dot = element(`i.dot.${tone(backend.health)}`);
    dot.role = "img";
    dot.title = backend.health.replace("_", " ");
    return element("span.chip", dot, filterButton("backend", backend.name), " ", element("span.quiet", number(sum(effects))));
  };
  return tableRow(
    route.name,
    element("td.lead", filterButton("route", route.name), purpose(route)),
    cell("Matches", "td.rest", clauses(route).map((clause) => element("code", clause))),
    cell("Action", "td", badge(route.action), note(route.workloads && `workloads: ${route.workloads}`), note(route.existingViolations === "Warn" && "existing violations: Warn")),
    cell("Leads to", "td.wide", element("div.leads", route.links.map(chip))),
  );
}

// The totals, the backends and the routes.

import { Listing, NO_MATCH, badge, cell, counted, duration, element, note, number, percent, purpose, selectorClauses, sum, tableRow, time, tone, update } from "./elements.js";
import { filterButton, is, matches } from "./filter.js";

const BARS = 40;
const WORST_FIRST = ["breaker_open", "failing", "unsteady"];

const listings = { backends: new Listing("backends"), routes: new Listing("routes") };

export const routeWords = ({ name, action, owner, description }) => [name, action, owner, description];

export function showOverview({ reviews, backends, routes, forgotten }) {
  const [byName, leadingTo] = [new Map(backends.map((one) => [one.name, one])), Map.groupBy(routes.flatMap((route) => route.backends.map((to) => [to, route.name])), ([to]) => to)];
  showTotals(reviews, backends.filter(({ shadowOf }) => !shadowOf));
  const isWanted = ({ name, shadowOf, owner, description }) => {
    const from = leadingTo.get(name)?.map(([, route]) => route) ?? [];
    return is("backend", name, shadowOf) && is("route", ...from) && matches([name, shadowOf, owner, description, ...from]);
  };
  // Healthy and idle ones keep the order of the file.
  const rank = ({ health }) => [...WORST_FIRST, health].indexOf(health);
  listings.backends.show(backends.filter(isWanted).sort((a, b) => rank(a) - rank(b)), (one) => backendRow(one, forgotten.failures), backends.length ? NO_MATCH : "The configuration has no backends.");
  listings.routes.show(
    routes.filter((route) => is("route", route.name) && is("backend", ...route.backends) && matches([...routeWords(route), ...route.backends, ...clauses(route)])),
    (route) => routeRow(route, byName),
    routes.length ? NO_MATCH : "The configuration has no routes, so everything is allowed.",
  );
}

function showTotals(reviews, backends) {
  const calls = (effect) => sum(backends.map((backend) => backend.effects[effect] ?? 0));
  const tiles = [
    ["Reviews", sum(reviews), ""],
    ["Patched", reviews.patched, "patched"],
    ["Denied", reviews.denied, "denied"],
    ["Failed closed", reviews.failed_closed, "failed"],
    ["Calls that would deny", calls("would_deny"), "would_deny"],
    ["Calls that failed open", calls("failed_open"), "failed_open"],
  ];
  const tile = ([label, value, word]) =>
    element("div", element("dt", label), element(`dd.${tone(value && word)}`, number(value)));
  update(document.getElementById("totals"), tiles.map(tile));
}

/** Once decisions are forgotten, some writes that passed its failure may have been refused through another entry. */
function backendRow(backend, hasForgotten) {
  const { name, effects, failures, cache, shadowOf } = backend;
  const latency = (value) => (value === null ? "–" : duration(value));
  const hits = (cache.hit ?? 0) + (cache.shared ?? 0);
  const unused = backend.cached ? "–" : "off";
  const causes = Object.entries(failures).map(([cause, count]) => note(`${number(count)} ${cause}`));
  const harm = ({ count, last }, what, bound = "") => count > 0 && !shadowOf && element("small", `${bound}${counted(count, "write")} ${what}, last `, time(last));
  return tableRow(
    name,
    element("td.lead", filterButton("backend", name), note(backend.protocol, backend.mutating && "mutating", backend.timeout, shadowOf ? `shadow of ${shadowOf}` : `policy ${backend.failurePolicy}`), purpose(backend)),
    cell(
      "Health",
      sum(failures) ? "td.wide" : "td",
      badge(backend.health ?? "unknown"),
      backend.overridden && badge("overridden"),
      note(backend.inFlight && `${backend.inFlight} in flight`, backend.waiting && `${backend.waiting} waiting`),
      harm(backend.blocked, "blocked"),
      harm(backend.passed, "let through", hasForgotten ? "at most " : ""),
    ),
    cell("Calls", "td.number", number(sum(effects)), note(backend.warnings && counted(backend.warnings, "warning"))),
    cell("Denied", "td.number", number(effects.denied), note(effects.would_deny && `${number(effects.would_deny)} would deny`)),
    cell("Failed", "td.number", number(sum(failures)), causes),
    cell("Cache hits", "td.number.hits", backend.cached && sum(cache) ? percent(hits, sum(cache)) : unused),
    cell("Median", "td.number", latency(backend.median)),
    cell("99th", "td.number.extra", latency(backend.p99)),
    cell("Last calls", "td.extra", bars(backend.samples?.slice(-BARS) ?? [])),
  );
}

function bars(samples) {
  const longest = Math.max(0.001, ...samples.map(([elapsed]) => elapsed));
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

function routeRow(route, backends) {
  const chip = ([name, effects]) => {
    const health = backends.get(name).health ?? "unknown";
    const dot = element(`i.dot.${tone(health)}`);
    dot.role = "img";
    dot.title = health.replace("_", " ");
    return element("span.chip", dot, filterButton("backend", name), " ", element("span.quiet", number(sum(effects))));
  };
  return tableRow(
    route.name,
    element("td.lead", filterButton("route", route.name), purpose(route)),
    cell("Matches", "td.rest", clauses(route).map((clause) => element("code", clause))),
    cell("Action", "td", badge(route.action), note(route.workloads && `workloads: ${route.workloads}`), note(route.existingViolations === "Warn" && "existing violations: Warn")),
    cell("Leads to", "td.wide", element("div.leads", route.links.map(chip))),
  );
}

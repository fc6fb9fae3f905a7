// The totals, backends and routes, and what Warn and Audit routes would have denied.

import { objectName } from "./decisions.js";
import { Listing, badge, cell, duration, element, filterButton, number, percent, sum, tone, update } from "./elements.js";

const BARS = 40;
const NO_MATCH = "Nothing matches the filter.";
const WORST_FIRST = ["breaker_open", "failing", "unsteady"];

const listings = {
  backends: new Listing("backends"),
  routes: new Listing("routes"),
  wouldDeny: new Listing("would-deny"),
};

/** `matches` takes the words that describe something, and says whether the filter lets it through. */
export function showOverview(configuration, activity, matches) {
  const backends = new Map(
    configuration.backends.map((settings, index) => {
      const now = activity.backends[index];
      return [settings.name, { ...settings, ...now, routes: new Map(now.routes), health: health(now), from: [] }];
    }),
  );
  const routes = configuration.routes.map((route) => {
    const links = [...new Set(route.backends)].map((name) => {
      const backend = backends.get(name);
      backend.from.push(route.name);
      return { route, backend, effects: backend.routes.get(route.name) ?? {} };
    });
    return { ...route, links, clauses: clauses(route.match) };
  });
  showTotals(activity);

  const rank = (backend) => (WORST_FIRST.indexOf(backend.health) + 4) % 4;
  listings.backends.show(
    [...backends.values()].filter((b) => matches([b.name, ...b.from])).sort((a, b) => rank(a) - rank(b)),
    backendRow,
    backends.size ? NO_MATCH : "The configuration has no backends.",
  );
  listings.routes.show(
    routes.filter((route) => matches([route.name, route.action, ...route.backends, ...route.clauses])),
    routeRow,
    routes.length ? NO_MATCH : "The configuration has no routes, so everything is allowed.",
  );
  showWouldDeny(routes.filter((route) => route.action !== "Deny"), activity.decisions, matches);
}

function showTotals({ reviews, backends }) {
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

function health({ breakerOpen, samples, effects }) {
  const failures = samples.slice(-BARS).map(([, failed]) => failed);
  if (breakerOpen) return "breaker_open";
  if (failures.length === 0) return effects.failed_open || effects.failed_closed ? "failing" : "idle";
  if (failures.slice(-3).every(Boolean)) return "failing";
  return failures.includes(true) ? "unsteady" : "healthy";
}

function backendRow(backend) {
  const { effects, failures, cache, samples } = backend;
  const sorted = samples.map(([elapsed]) => elapsed).sort((a, b) => a - b);
  const quantile = (q) => (sorted.length ? duration(sorted[Math.ceil(q * sorted.length) - 1]) : "–");
  const note = (parts) => element("small", parts.filter(Boolean).join(" · "));
  const hits = (cache.hit ?? 0) + (cache.shared ?? 0);
  const unused = backend.cached ? "–" : "off";
  const causes = Object.entries(failures).map(([cause, count]) => element("small", `${number(count)} ${cause}`));
  return element(
    "tr",
    element("td.lead", filterButton(backend.name), note([backend.protocol, backend.mutating && "mutating", backend.timeout, `policy ${backend.failurePolicy}`])),
    cell("Health", "td", badge(backend.health), note([backend.inFlight && `${backend.inFlight} in flight`, backend.waiting && `${backend.waiting} waiting`])),
    cell("Calls", "td.number", number(sum(effects)), note([backend.warnings && `${number(backend.warnings)} warnings`])),
    cell("Denied", "td.number", number(effects.denied), note([effects.would_deny && `${number(effects.would_deny)} would deny`])),
    cell("Failed", "td.number", number(sum(failures)), causes),
    cell("Cache hits", "td.number.hits", backend.cached && sum(cache) ? percent(hits, sum(cache)) : unused),
    cell("Median", "td.number", quantile(0.5)),
    cell("99th", "td.number", quantile(0.99)),
    cell("Last calls", "td", bars(samples.slice(-BARS))),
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

/** A line for each rule, selector and condition. */
function clauses({ rules, namespaceSelector, objectSelector, matchConditions }) {
  const rule = ({ operations, apiGroups, resources }) => {
    const groups = apiGroups.map((group) => group || "core").join(", ");
    return `${operations.join(", ")} ${resources.join(", ")}${groups === "core" ? "" : ` in ${groups}`}`;
  };
  const selector = (subject, { matchLabels = {}, matchExpressions = [] }) => [
    ...Object.entries(matchLabels).map(([key, value]) => `${subject} ${key}=${value}`),
    ...matchExpressions.map(({ key, operator, values = [] }) => `${subject} ${key} ${operator} ${values.join(", ")}`),
  ];
  return [
    ...rules.map(rule),
    ...selector("namespace", namespaceSelector),
    ...selector("object", objectSelector),
    ...matchConditions.map(({ expression }) => `if ${expression}`),
  ];
}

function routeRow(route) {
  const chip = ({ backend, effects }) => {
    const dot = element(`i.dot.${tone(backend.health)}`);
    dot.role = "img";
    dot.title = backend.health.replace("_", " ");
    return element("span.chip", dot, filterButton(backend.name), " ", element("span.quiet", number(sum(effects))));
  };
  return element(
    "tr",
    element("td.lead", filterButton(route.name)),
    cell("Matches", "td.wide", route.clauses.map((clause) => element("code", clause))),
    cell("Action", "td", badge(route.action)),
    cell("Leads to", "td.wide", element("div.leads", route.links.map(chip))),
  );
}

function showWouldDeny(routes, decisions, matches) {
  const key = (route, backend) => `${route} ${backend}`;
  const examples = new Map();
  for (const decision of decisions) {
    for (const call of decision.calls.filter(({ effect }) => effect === "would_deny")) {
      const example = { object: objectName(decision), message: call.message };
      for (const route of call.routes) {
        const known = examples.get(key(route, call.backend)) ?? [];
        const isNew = known.length < 3 && known.every(({ object }) => object !== example.object);
        if (isNew && matches([route, call.backend, decision.user, ...Object.values(example)])) {
          examples.set(key(route, call.backend), [...known, example]);
        }
      }
    }
  }
  const all = routes.flatMap(({ links }) => links).filter(({ effects }) => effects.would_deny);
  const latest = ({ route, backend }) => examples.get(key(route.name, backend.name));
  const shown = all.filter((link) => latest(link) || matches([link.route.name, link.backend.name]));
  const line = ({ object, message }) => element("div.example", element("b", object), " ", element("bdi", message));
  const row = (link) => {
    const [count, calls] = [link.effects.would_deny, sum(link.effects)];
    return element(
      "tr",
      element("td.lead", filterButton(link.route.name), " ", badge(link.route.action)),
      cell("Backend", "td", filterButton(link.backend.name)),
      cell("Would deny", "td.number", `${number(count)} of ${number(calls)}`, element("small", percent(count, calls))),
      cell("Latest", "td.wide", latest(link)?.map(line) ?? element("span.quiet", "None among the recent decisions")),
    );
  };
  const none = routes.length ? "Nothing so far." : "No route has the action Warn or Audit.";
  shown.sort((a, b) => b.effects.would_deny - a.effects.would_deny);
  listings.wouldDeny.show(shown, row, all.length ? NO_MATCH : none);
}

// Exceptions and shadows.

import { objectOf, ownWarnings, words } from "./decisions.js";
import { Listing, NO_MATCH, badge, cell, dated, duration, element, note, number, percent, selectorClauses, sum, tableRow, time } from "./elements.js";
import { chosen, filterButton, is, matches, spellings } from "./filter.js";
import { Findings, finding } from "./findings.js";

const NOTICE_MILLISECONDS = 14 * 86400e3;

const listings = { exceptions: new Listing("exceptions"), shadows: new Listing("shadows") };
let lastView;
const findings = new Findings(listings.shadows.section, () => showShadows(lastView));

/** Whether the chosen route, if there is one, leads to any of these backends. */
const isRouted = (routes, backends) => !chosen.route || routes.some((route) => route.name === chosen.route && route.backends.some((name) => backends.includes(name)));

const holdsInChosen = ({ namespaces }) => is("namespace", ...namespaces) || namespaces.some((name) => name.endsWith("*") && chosen.namespace.startsWith(name.slice(0, -1)));

/** Those that end next come first, and those that have ended last. */
export function showExceptions({ exceptions, routes, now }) {
  const named = ({ namespaces, workloads = [], objects = [] }) => namespaces.flatMap((namespace) => [...workloads, ...objects].flatMap((object) => spellings(namespace, object)));
  const isWanted = (one) =>
    is("exception", one.name) && holdsInChosen(one) && is("backend", ...one.backends) && isRouted(routes, one.backends) && matches([one.name, one.reason, one.owner, ...one.backends, ...scope(one), ...named(one)]);
  const shown = exceptions.filter(isWanted).map((one) => ({ ...one, left: one.end ? Date.parse(one.end) - Date.parse(now) : Infinity }));
  shown.sort((a, b) => (a.left <= 0) - (b.left <= 0) || a.left - b.left || 0);
  listings.exceptions.section.hidden = exceptions.length === 0;
  listings.exceptions.show(shown, exceptionRow, NO_MATCH);
}

function scope({ namespaces, clusterScoped, workloads = [], objects = [], objectSelector, users = [], checks = [], violations = [], message }) {
  return [
    namespaces.length > 0 && `in ${namespaces.join(", ")}`,
    clusterScoped && "cluster-scoped objects",
    [...workloads, ...objects].join(", "),
    ...selectorClauses("object", objectSelector ?? {}),
    users.length > 0 && `by ${users.join(", ")}`,
    checks.length > 0 && `checks ${checks.join(", ")}`,
    ...violations.map((text) => `violation ${text}`),
    message && `message ${message}`,
  ].filter(Boolean);
}

function exceptionRow(exception) {
  const { name, reason, owner, backends, action, until, left, waived } = exception;
  const state = left <= 0 ? badge("ended") : left <= NOTICE_MILLISECONDS && element("span.badge.warn", `${duration(left)} left`);
  return tableRow(
    name,
    element("td.lead", filterButton("exception", name), note(reason), note(owner && `owner: ${owner}`)),
    cell("Covers", "td.wide", scope(exception).map((clause) => element("code", clause))),
    cell("Backends", "td", backends.map((backend) => element("div", filterButton("backend", backend)))),
    cell("Action", "td", badge(action)),
    cell("Until", "td", until ? dated(until) : element("span.quiet", "no end"), " ", state),
    cell("Waived", "td.number", number(waived.count)),
    cell("Last used", "td.half", waived.last ? time(waived.last) : "–"),
  );
}

/** What one backend did, in a word and then in its own. */
function deed(call) {
  const effect = { would_deny: "denied", would_patch: "patched", failed_open: "failed" }[call.effect] ?? call.effect;
  const said = [call.message, ...ownWarnings(call).map((text) => `Warning: ${text}`)].filter(Boolean).join(" · ");
  return element("div", element("span.quiet", `${call.backend} ${effect}${said && ": "}`), element("bdi", said));
}

export function showShadows(view) {
  lastView = view;
  const all = view.backends.filter(({ shadowOf }) => shadowOf);
  const calls = ({ calls, shadows }) => [...calls, ...shadows.map(({ call }) => call)];
  const wanted = ({ name, shadowOf, differences }) =>
    differences.filter((one) => is("namespace", one.namespace) && matches([name, shadowOf, ...words(one), ...calls(one).flatMap((call) => [call.message, ...ownWarnings(call)])]));
  const row = (shadow) => {
    const { same = 0, ...others } = shadow.comparisons;
    const [compared, differing] = [sum(shadow.comparisons), sum(others)];
    const line = (record) => finding(record.namespace, objectOf(record), record.time, calls(record).map(deed));
    const listed = findings.list(shadow.name, wanted(shadow), line, chosen.backend === shadow.name);
    return tableRow(
      shadow.name,
      element("td.lead", filterButton("backend", shadow.name)),
      cell("Shadow of", "td", filterButton("backend", shadow.shadowOf)),
      cell("Same", "td.number", `${number(same)} of ${number(compared)}`, compared > 0 && element("small", percent(same, compared))),
      cell("Differs", "td.number", number(differing), Object.entries(others).map(([what, count]) => element("small", `${number(count)} ${what}`))),
      cell("Differences", "td.objects.wide", listed, note(!listed[0] && (differing ? NO_MATCH : "None")), note(shadow.isCut && "The list is cut: some were dropped to make room.")),
    );
  };
  listings.shadows.section.hidden = all.length === 0;
  const isWanted = (one) => is("backend", one.name, one.shadowOf) && isRouted(view.routes, [one.shadowOf]) && (matches([one.name, one.shadowOf]) || wanted(one).length);
  listings.shadows.show(all.filter(isWanted), row, NO_MATCH);
}

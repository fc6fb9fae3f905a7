// Exceptions and shadows.

import { objectName } from "./decisions.js";
import { Listing, NO_MATCH, badge, cell, duration, element, note, number, percent, selectorClauses, sum, tableRow } from "./elements.js";
import { chosen, filterButton, is, matches } from "./filter.js";

const NOTICE_MICROSECONDS = 14 * 86400e6;

const listings = { exceptions: new Listing("exceptions"), shadows: new Listing("shadows") };

/** Whether the chosen route, if there is one, leads to any of these backends. */
const isRouted = (routes, backends) => !chosen.route || routes.some((route) => route.name === chosen.route && route.backends.some((name) => backends.includes(name)));

/** Those that end next come first, and those that have ended last. */
export function showExceptions({ exceptions, routes, now }) {
  const isWanted = (one) =>
    is("exception", one.name) && is("namespace", ...one.namespaces) && is("backend", ...one.backends) && isRouted(routes, one.backends) && matches([one.name, one.reason, ...one.backends, ...scope(one)]);
  const shown = exceptions.filter(isWanted).map((one) => ({ ...one, left: (one.end ?? Infinity) - now }));
  shown.sort((a, b) => (a.left <= 0) - (b.left <= 0) || a.left - b.left || 0);
  listings.exceptions.section.hidden = exceptions.length === 0;
  listings.exceptions.show(shown, exceptionRow, NO_MATCH);
}

function scope({ namespaces, clusterScoped, workloads = [], objects = [], objectSelector, users = [], message }) {
  return [
    namespaces.length > 0 && `in ${namespaces.join(", ")}`,
    clusterScoped && "cluster-scoped objects",
    [...workloads, ...objects].join(", "),
    ...selectorClauses("object", objectSelector ?? {}),
    users.length > 0 && `by ${users.join(", ")}`,
    message && `message ${message}`,
  ].filter(Boolean);
}

function exceptionRow(exception) {
  const { name, reason, backends, action, until, left, waived } = exception;
  const state = left <= 0 ? badge("ended") : left <= NOTICE_MICROSECONDS && element("span.badge.warn", `${duration(left)} left`);
  return tableRow(
    name,
    element("td.lead", filterButton("exception", name), note(reason)),
    cell("Covers", "td.wide", scope(exception).map((clause) => element("code", clause))),
    cell("Backends", "td", backends.map((backend) => element("div", filterButton("backend", backend)))),
    cell("Action", "td", badge(action)),
    cell("Until", "td", until ?? element("span.quiet", "no end"), " ", state),
    cell("Waived", "td.number", number(waived)),
  );
}

export function showShadows({ backends, routes, decisions }) {
  const all = backends.filter(({ shadowOf }) => shadowOf);
  const latest = (shadow) => {
    const examples = decisions.filter(({ namespace }) => is("namespace", namespace)).flatMap((decision) =>
      decision.calls
        .filter(({ backend, shadowOf, comparison }) => shadowOf && backend === shadow.name && comparison !== "same")
        .map((call) => [objectName(decision), call.comparison, call.message ?? call.warnings?.[0] ?? call.effect.replace("_", " ")]),
    );
    const distinct = new Map(examples.map((words) => [words.join(" "), words]));
    return [...distinct.values()].filter((words) => matches([shadow.name, shadow.shadowOf, ...words])).slice(0, 3);
  };
  const row = (shadow) => {
    const { same = 0, ...others } = shadow.comparisons;
    const [compared, differing] = [sum(shadow.comparisons), sum(others)];
    const line = ([object, comparison, said]) => element("div.example", element("b", object), " ", element("span.quiet", `${comparison}: `), element("bdi", said));
    const examples = latest(shadow).map(line);
    return tableRow(
      shadow.name,
      element("td.lead", filterButton("backend", shadow.name)),
      cell("Shadow of", "td", filterButton("backend", shadow.shadowOf)),
      cell("Same", "td.number", `${number(same)} of ${number(compared)}`, compared > 0 && element("small", percent(same, compared))),
      cell("Differs", "td.number", number(differing), Object.entries(others).map(([what, count]) => element("small", `${number(count)} ${what}`))),
      cell("Latest", "td.wide", examples.length ? examples : element("span.quiet", "None among the recent decisions")),
    );
  };
  listings.shadows.section.hidden = all.length === 0;
  const isWanted = (one) => is("backend", one.name, one.shadowOf) && isRouted(routes, [one.shadowOf]) && (matches([one.name, one.shadowOf]) || latest(one).length);
  listings.shadows.show(all.filter(isWanted), row, NO_MATCH);
}

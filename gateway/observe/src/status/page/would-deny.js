// Whether a route can go to Deny: the distinct objects that it would refuse under today's exceptions.

import { waiver } from "./decisions.js";
import { Listing, NO_MATCH, badge, cell, counted, element, note, number, sum, tableRow } from "./elements.js";
import { chosen, filterButton, is, matches, spellings } from "./filter.js";
import { Findings, finding } from "./findings.js";
import { routeWords } from "./overview.js";

const listing = new Listing("would-deny");
let lastView;
const findings = new Findings(listing.section, () => showWouldDeny(lastView));

export function showWouldDeny(view) {
  lastView = view;
  const open = view.routes.filter(({ action, objects, isCut }) => action !== "Deny" || objects.length || isCut);
  const rows = open.filter(({ name, backends }) => is("route", name) && is("backend", ...backends)).flatMap((route) => {
    const narrowed = ({ namespace, object, reasons, ...rest }) => {
      const isWanted = ({ backend, message, exception }) =>
        is("backend", backend) && is("exception", exception) && matches([...routeWords(route), backend, ...spellings(namespace, object), message, exception]);
      return { ...rest, namespace, object, reasons: is("namespace", namespace) ? reasons.filter(isWanted) : [] };
    };
    const shown = route.objects.map(narrowed).filter(({ reasons }) => reasons.length);
    const isWantedEmpty = !chosen.namespace && !chosen.exception && matches([...routeWords(route), ...route.backends]);
    return shown.length || isWantedEmpty ? [{ route, shown, blocked: route.objects.filter((one) => one.blocked) }] : [];
  });
  rows.sort((a, b) => b.blocked.length - a.blocked.length || sum(b.route.effects) - sum(a.route.effects));
  listing.show(rows, row, open.length ? NO_MATCH : "Every route enforces, and has let no objection pass.");
}

function answer({ effects, isCut, action, backends, objects }, blocked) {
  const only = (cause) => blocked.filter(({ reasons }) => reasons.every((one) => one[cause] || one.exception)).length;
  const [calls, failed] = [sum(effects) - (effects.skipped ?? 0), effects.failed_open ?? 0];
  // A backend is called once, under the strictest action, and the call counts for those routes alone.
  const shared = action === "Audit" && lastView.routes.some((other) => other.action === "Warn" && other.backends.some((name) => backends.includes(name)));
  const unsure = objects.filter((one) => one.isCut && !one.blocked).length;
  const mayMiss = isCut || unsure > 0;
  const [tone, text] =
    blocked.length ? ["warn", `${mayMiss ? "at least " : ""}${counted(blocked.length, "object")}`]
    : action === "Deny" && !mayMiss ? ["plain", "nothing more"]
    : calls === 0 ? ["plain", "no calls yet"]
    : mayMiss || failed || shared ? ["plain", "none known"]
    : ["good", "nothing"];
  return [
    element(`span.badge.${tone}`, text),
    note(calls > 0 && `in ${counted(calls, "call")}`, failed > 0 && `${number(failed)} failed`, effects.would_patch && `${number(effects.would_patch)} would patch`),
    note(only("failed") > 0 && `${number(only("failed"))} only by failed calls`),
    note(only("mayBeExisting") > 0 && `${number(only("mayBeExisting"))} may be existing violations, which were not looked for then`),
    note(only("mayBeExcepted") > 0 && `${number(only("mayBeExcepted"))} may have an exception by a message, labels or an owner that were not kept`),
    note(unsure > 0 && `${counted(unsure, "object")} had more objections than are kept`),
    note(objects.length > blocked.length && `${counted(objects.length - blocked.length, "object")} waived`),
    note(shared && "Warn routes to its backend may hide some"),
  ];
}

function row({ route, shown, blocked }) {
  return tableRow(
    route.name,
    element("td.lead", filterButton("route", route.name), " ", badge(route.action), note(route.owner && `owner: ${route.owner}`)),
    cell("Deny would block", "td.wide", answer(route, blocked)),
    cell(
      "Objects",
      "td.objects.wide",
      findings.list(route.name, shown, objectLine, chosen.route === route.name),
      note(shown.length < route.objects.length && `${number(shown.length)} of ${number(route.objects.length)} match the filter.`),
      note(route.isCut && "The list is cut: some objects were dropped to make room."),
    ),
  );
}

function objectLine({ namespace, object, time, reasons }) {
  const reason = ({ backend, failed, message, template, exception }) =>
    element("div", element("span.quiet", `${backend}${failed ? " failed" : ""}: `), template && "Pod template: ", element("bdi", message), exception && element("span.quiet", ` · ${waiver(exception)}`));
  return finding(namespace, object, time, reasons.map(reason));
}

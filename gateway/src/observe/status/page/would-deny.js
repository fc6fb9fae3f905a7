// Whether a route can go to Deny: the distinct objects that it would then have refused.

import { waiver } from "./decisions.js";
import { Listing, NO_MATCH, badge, button, cell, counted, element, keepingFocus, note, number, sum, tableRow, time } from "./elements.js";
import { chosen, filterButton, is, matches } from "./filter.js";
import { routeWords } from "./overview.js";

const PREVIEW = 3;

const listing = new Listing("would-deny");
/** The routes whose lists are shown whole. */
const expanded = new Set();
let lastView;

listing.section.addEventListener("click", ({ target }) => {
  const route = target.dataset.expand;
  if (route === undefined) return;
  if (!expanded.delete(route)) expanded.add(route);
  keepingFocus(() => showWouldDeny(lastView));
  document.activeElement.scrollIntoView({ block: "nearest" });
});

/** An override ends by itself, so what it lets through is still to be mended. */
const isWaived = ({ exception }) => exception && exception !== "(override)";
const blocking = (objects) => objects.filter((reasons) => !reasons.every(isWaived));

export function showWouldDeny(view) {
  lastView = view;
  const open = view.routes.filter(({ action, objections, isCut }) => action !== "Deny" || objections.length || isCut);
  const rows = open.filter(({ name, backends }) => is("route", name) && is("backend", ...backends)).flatMap((route) => {
    const all = objectsOf(route.objections);
    const isWanted = ({ namespace, object, backend, message, exception }) =>
      is("namespace", namespace) && is("backend", backend) && is("exception", exception) && matches([...routeWords(route), backend, `${namespace} ${object}`, message, exception]);
    const shown = all.map((reasons) => reasons.filter(isWanted)).filter((reasons) => reasons.length);
    const isWantedEmpty = !chosen.namespace && !chosen.exception && matches([...routeWords(route), ...route.backends]);
    return shown.length || isWantedEmpty ? [{ route, all, shown, count: blocking(all).length }] : [];
  });
  listing.show(rows.sort((a, b) => b.count - a.count || sum(b.route.effects) - sum(a.route.effects)), row, open.length ? NO_MATCH : "Every route enforces, and has let no objection pass.");
}

/** For each object, each backend's latest objection. The latest object is first, and those that are waived are last. */
function objectsOf(objections) {
  const oldestFirst = objections.toSorted((a, b) => a.arrived - b.arrived);
  const latest = new Map(oldestFirst.map((one) => [JSON.stringify([one.namespace, one.object, one.backend, one.failed]), one]));
  const newestFirst = [...latest.values()].sort((a, b) => b.arrived - a.arrived);
  const objects = [...Map.groupBy(newestFirst, ({ namespace, object }) => `${namespace} ${object}`).values()];
  return objects.sort((a, b) => a.every(isWaived) - b.every(isWaived));
}

function answer({ effects, isCut, action, links }, all) {
  const blocked = blocking(all);
  const byFailure = blocked.filter((reasons) => reasons.every((one) => one.failed || isWaived(one))).length;
  const [calls, failed] = [sum(effects) - (effects.skipped ?? 0), effects.failed_open ?? 0];
  // A backend is called once, under the strictest action, and the call counts for those routes alone.
  const shared = action === "Audit" && links.some(({ backend }) => backend.routes.some((other) => other.action === "Warn"));
  const [tone, text] =
    blocked.length ? ["warn", `${isCut ? "at least " : ""}${counted(blocked.length, "object")}`]
    : action === "Deny" && !isCut ? ["plain", "nothing more"]
    : calls === 0 ? ["plain", "no calls yet"]
    : isCut || failed || shared ? ["plain", "none known"]
    : ["good", "nothing"];
  return [
    element(`span.badge.${tone}`, text),
    note(calls > 0 && `in ${counted(calls, "call")}`, failed > 0 && `${number(failed)} failed`, effects.would_patch && `${number(effects.would_patch)} would patch`),
    note(byFailure > 0 && `${number(byFailure)} only by failed calls`),
    note(all.length > blocked.length && `${counted(all.length - blocked.length, "object")} waived`),
    note(shared && "Warn routes to its backend may hide some"),
  ];
}

function row({ route, all, shown }) {
  const isWhole = chosen.route === route.name || expanded.has(route.name);
  const toggle = button("button.link", "expand", isWhole ? "List fewer" : `List all ${number(shown.length)}`);
  Object.assign(toggle, { ariaExpanded: isWhole }).dataset.expand = route.name;
  return tableRow(
    route.name,
    element("td.lead", filterButton("route", route.name), " ", badge(route.action), note(route.owner && `owner: ${route.owner}`)),
    cell("Deny would block", "td.wide", answer(route, all)),
    cell(
      "Objects",
      "td.objects.wide",
      (isWhole ? shown : shown.slice(0, PREVIEW)).map(objectLine),
      shown.length > PREVIEW && !chosen.route && toggle,
      note(shown.length < all.length && `${number(shown.length)} of ${number(all.length)} match the filter.`),
      note(route.isCut && "The list is cut: some objects were dropped to make room."),
    ),
  );
}

function objectLine(reasons) {
  const [{ namespace, object, arrived }] = reasons;
  const reason = ({ backend, failed, message, template, exception }) =>
    element("div", element("span.quiet", `${backend}${failed ? " failed" : ""}: `), template && "Pod template: ", element("bdi", message), exception && element("span.quiet", ` · ${waiver(exception)}`));
  return element("div.finding", element("div", element("bdi.quiet", namespace), " ", element("b", element("bdi", object))), time(arrived), reasons.map(reason));
}

// Recent decisions, each opening to a timeline of its calls.

import { Listing, NO_MATCH, badge, duration, element, number, time, tone } from "./elements.js";
import { chosen, is, matches } from "./filter.js";

const COMPARISONS = { same: "same answer", verdict: "other verdict", patch: "other patch", warnings: "other warnings", failed: "no answer" };

const listing = new Listing("decisions", 25);

export function objectName({ kind, subresource, namespace, name }) {
  const place = [kind === "Namespace" ? "" : namespace, name].filter(Boolean).join("/");
  return [kind, place, subresource && `(${subresource})`].filter(Boolean).join(" ");
}

/** The gateway's own waivers come in brackets, and exceptions by their bare names. */
export const waiver = (name) => (name.startsWith("(") ? name.slice(1, -1) : `exception ${name}`);

/** Whether someone is reading the list, so that new rows must not push it along. */
export function isBeingRead() {
  return listing.section.querySelector("details[open], summary:focus-visible") !== null;
}

const refuses = ({ effect }) => effect === "denied" || effect === "failed_closed";

/** What each choice of the list asks of a call. A shadow's call is part of no verdict. */
const SORTS = {
  denied: refuses,
  would_deny: ({ effect }) => effect === "would_deny",
  failed: ({ effect }) => effect.startsWith("failed"),
  warned: ({ warnings }) => warnings,
  patched: ({ effect }) => effect === "patched",
  waived: ({ exception, effect }) => exception && effect !== "allowed",
  shadow_differs: ({ comparison }) => comparison !== "same",
};
const isOfSort = (call, sort) => Object.hasOwn(SORTS, sort) && Boolean(call.shadowOf) === (sort === "shadow_differs") && SORTS[sort](call);

export function showDecisions({ decisions }) {
  const series = Map.groupBy(decisions.filter(isWanted), (decision) => decision.series ?? decision);
  listing.show([...series.values()], row, decisions.length ? NO_MATCH : "No review has arrived yet.");
}

/** One and the same call must pass every filter. */
function isWanted(decision) {
  const { uid, verdict, operation, user, workload, namespace, replica, calls } = decision;
  const words = [uid, verdict, operation, user, workload, replica, objectName(decision)];
  const passes = (call) =>
    (!chosen.show || isOfSort(call, chosen.show)) &&
    is("route", ...call.routes) &&
    is("backend", call.backend, call.shadowOf) &&
    is("exception", call.exception) &&
    matches([...words, call.backend, ...call.routes, call.exception, call.message, ...(call.warnings ?? [])]);
  // The gateway may allow or refuse a request without a call.
  const own = { routes: [], effect: verdict === "failed" ? "failed_closed" : "allowed" };
  return is("namespace", namespace) && [...calls, own].some(passes);
}

/** The latest of a write's tries, and their number. */
function row(tries) {
  const [decision] = tries;
  const { verdict, calls, workload } = decision;
  const count = tries.reduce((total, { earlier }) => total + 1 + (earlier?.count ?? 0), 0);
  const first = Math.min(...tries.map(({ earlier, arrived }) => earlier?.first ?? arrived));
  const sorts = (...some) => some.filter((sort) => calls.some((call) => isOfSort(call, sort)));
  const failures = ["failed_closed", "failed_open"].filter((one) => calls.some(({ effect, shadowOf }) => effect === one && !shadowOf));
  const remarks = [
    decision.dryRun && "dry_run",
    ...sorts("would_deny"),
    ...failures.filter((one) => verdict !== "failed" || one !== "failed_closed"),
    ...sorts("warned", "waived", "shadow_differs"),
  ];
  const owner = workload && workload !== `${decision.kind}/${decision.name}` && element("span.quiet", "of ", element("bdi", workload), " ");
  const reason = calls.find(refuses);
  const summary = element(
    "summary",
    time(decision.arrived),
    element("span.verdict", badge(verdict)),
    element(
      "span.object",
      element("span.quiet", decision.operation),
      " ",
      element("bdi", objectName(decision)),
      " ",
      owner,
      count > 1 && element("span.badge.plain", `${number(count)} times`),
      remarks.filter(Boolean).map(badge),
    ),
    element("span.user.quiet", decision.user.replace("system:serviceaccount:", "")),
    element("span.phase.quiet", decision.phase),
    element("span.number", duration(decision.elapsed)),
    reason && element("small.reason", `${reason.backend}: `, element("bdi", reason.message)),
  );
  summary.dataset.key = decision.series ?? decision.uid;
  const details = element("details", summary);
  details.dataset.uid = decision.uid;
  // Most rows are never opened, so their timelines are drawn on demand.
  details.addEventListener("toggle", () => details.append(timeline(decision, count > 1 && first)), { once: true });
  return details;
}

function timeline({ uid, user, replica, elapsed, calls, callsLeftOut }, firstTry) {
  const end = Math.max(1, elapsed, ...calls.map((call) => call.started + call.elapsed));
  const share = (time) => `${(100 * time) / end}%`;
  const more = (count, what) => count > 0 && `and ${count} more ${what}`;
  const line = (call) => {
    const [bar, answer] = [element(`i.bar.${tone(call.effect)}`), element("i.reply")];
    Object.assign(bar.style, { left: share(call.started), width: share(call.elapsed) });
    answer.style.left = share(elapsed);
    const track = element("div.track", bar, answer);
    track.role = "img";
    track.title = `Began after ${duration(call.started)}. The line marks the answer, after ${duration(elapsed)}.`;
    const via = [call.routes.join(", "), more(call.routesLeftOut, "routes")].filter(Boolean).join(" ");
    const facts = [
      call.shadowOf ? `shadow of ${call.shadowOf}: ${COMPARISONS[call.comparison]}` : `${call.action} via ${via}`,
      call.template && "Pod template",
      call.exception && waiver(call.exception),
      call.cache !== "off" && `cache ${call.cache}`,
    ];
    const warnings = [...(call.warnings ?? []), more(call.warningsLeftOut, "warnings")].filter(Boolean);
    return element(
      "div.call",
      element("div", element("b", call.backend), element("small", facts.filter(Boolean).join(" · "))),
      element("div", badge(call.effect)),
      track,
      element("span.number", duration(call.elapsed)),
      call.message && element(`p.said.${tone(call.effect)}`, call.message),
      warnings.map((warning) => element("p.said.warn", `Warning: ${warning}`)),
    );
  };
  const facts = [!calls.length && "No route matched", more(callsLeftOut, "calls"), `by ${user}`, replica && `on ${replica}`, `uid ${uid}`];
  const refusalsFirst = calls.toSorted((a, b) => refuses(b) - refuses(a));
  return element("div.timeline", refusalsFirst.map(line), element("small", facts.filter(Boolean).join(" · "), firstTry && [" · first tried ", time(firstTry)]));
}

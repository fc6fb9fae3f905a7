// Recent decisions, each opening to a timeline of its calls.

import { Listing, NO_MATCH, badge, duration, element, number, time, tone } from "./elements.js";
import { chosen, is, matches, spellings } from "./filter.js";

const COMPARISONS = { same: "same answer", verdict: "other verdict", patch: "other patch", warnings: "other warnings", failed: "no answer" };

const listing = new Listing("decisions", 25);

function objectName({ kind, subResource, namespace, name }) {
  const place = [kind === "Namespace" ? "" : namespace, name].filter(Boolean).join("/");
  return [kind, place, subResource && `(${subResource})`].filter(Boolean).join(" ");
}

/** The workload, if there is one, since each of its Pods has a new name. */
export const objectOf = ({ workload, kind, name }) => workload ?? `${kind}/${name}`;

/** What a record can be found by, beside its calls. */
export const words = (record) => [record.operation, record.user, objectName(record), ...[objectOf(record), `${record.kind}/${record.name}`].flatMap((object) => spellings(record.namespace, object))];

/** Under Warn, the first warning only repeats a denial. */
export const ownWarnings = ({ effect, cause, action, warnings = [] }) => warnings.slice((effect === "would_deny" || cause) && action === "Warn" ? 1 : 0);

const callsOf = ({ calls, shadows = [] }) => [...calls, ...shadows.map(({ call, primary, result }) => ({ ...call, shadowOf: primary, comparison: result }))];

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
  warned: (call) => ownWarnings(call).length,
  skipped: ({ effect }) => effect === "skipped",
  patched: ({ effect }) => effect === "patched",
  waived: ({ exception, effect }) => exception && effect !== "allowed" && effect !== "skipped",
  shadow_differs: ({ comparison }) => comparison !== "same",
};
const isOfSort = (call, sort) => Object.hasOwn(SORTS, sort) && Boolean(call.shadowOf) === (sort === "shadow_differs") && SORTS[sort](call);

export function showDecisions({ decisions, started, forgotten }) {
  const rows = decisions.map((line) => ({ line, tries: line.tries.filter(isWanted) })).filter(({ tries }) => tries.length);
  const reach = [
    ["Known since ", time(started)],
    forgotten.any && [". Some decisions up to ", time(forgotten.any), " are forgotten"],
    forgotten.any && (forgotten.refusals ? [", and some refusals up to ", time(forgotten.refusals)] : ", but no refusal"),
  ];
  document.getElementById("reach").replaceChildren(...(started ? [...reach.flat().filter(Boolean), "."] : []));
  listing.show(rows, row, decisions.length ? NO_MATCH : "No review has arrived yet.");
}

/** One and the same call must pass every filter. */
function isWanted(write) {
  const { verdict, namespace, reviews } = write;
  const known = [verdict, ...words(write), ...reviews.flatMap(({ uid, replica }) => [uid, replica])];
  const passes = (call) =>
    (!chosen.show || isOfSort(call, chosen.show)) &&
    is("route", ...call.routes) &&
    is("backend", call.backend, call.shadowOf) &&
    is("exception", call.exception) &&
    matches([...known, call.backend, ...call.routes, call.exception, call.message, ...ownWarnings(call)]);
  // The gateway may allow or refuse a request without a call.
  const own = { routes: [], effect: verdict === "failed_closed" ? verdict : "allowed" };
  return is("namespace", namespace) && [...callsOf(write), own].some(passes);
}

/** The latest of a write's tries that pass the filter, and their number. */
function row({ line, tries }) {
  const [write] = tries;
  const [{ verdict, workload }, calls] = [write, callsOf(write)];
  const [count, first] = tries.length === line.tries.length ? [line.count, line.first] : [tries.length, tries.at(-1).time];
  const sorts = (...some) => some.filter((sort) => calls.some((call) => isOfSort(call, sort)));
  const failures = ["failed_closed", "failed_open"].filter((one) => one !== verdict && write.calls.some(({ effect }) => effect === one));
  const remarks = [write.dryRun && "dry_run", ...sorts("would_deny"), ...failures, ...sorts("warned", "skipped", "waived", "shadow_differs")];
  const owner = workload && workload !== `${write.kind}/${write.name}` && element("span.quiet", "of ", element("bdi", workload), " ");
  const [reason, ...others] = calls.filter(refuses);
  const earlier = write === line.tries[0] ? (line.earlierReasons ?? []) : [];
  const more = others.length + earlier.filter(({ outcome }) => refuses({ effect: outcome })).length;
  const summary = element(
    "summary",
    time(write.time),
    element("span.verdict", badge(verdict.replace("_closed", ""))),
    element(
      "span.object",
      element("span.quiet", write.operation),
      " ",
      element("bdi", objectName(write)),
      " ",
      owner,
      count > 1 && element("span.badge.plain", `${number(count)} times`),
      remarks.filter(Boolean).map(badge),
    ),
    element("span.user.quiet", write.user.replace("system:serviceaccount:", "")),
    element("span.phase.quiet", new Set(write.reviews.map(({ phase }) => phase)).size > 1 ? "both" : write.phase),
    element("span.number", duration(write.elapsedMs)),
    // The number comes first, since a long reason loses its end.
    reason && element("small.reason", more > 0 && element("b", `1 of ${more + 1} reasons `), `${reason.backend}: `, element("bdi", reason.message)),
  );
  summary.dataset.key = `${line.first} ${line.object}`;
  const details = element("details", summary);
  details.dataset.uid = write.uid;
  // Most rows are never opened, so their timelines are drawn on demand.
  details.addEventListener("toggle", () => details.append(timeline(write, earlier, count > 1 && first)), { once: true });
  return details;
}

function timeline(write, earlier, firstTry) {
  const [{ user, reviews, elapsedMs: elapsed, callsLeftOut }, calls] = [write, callsOf(write)];
  const end = Math.max(0.001, elapsed, ...calls.map((call) => call.startedMs + call.elapsedMs));
  const share = (time) => `${(100 * time) / end}%`;
  const more = (count, what) => count > 0 && `and ${count} more ${what}`;
  const line = (call) => {
    const [bar, answer] = [element(`i.bar.${tone(call.effect)}`), element("i.reply")];
    Object.assign(bar.style, { left: share(call.startedMs), width: share(call.elapsedMs) });
    answer.style.left = share(elapsed);
    const track = element("div.track", bar, answer);
    track.role = "img";
    track.title = `Began after ${duration(call.startedMs)}. The line marks the answer, after ${duration(elapsed)}.`;
    const via = [call.routes.join(", "), more(call.routesLeftOut, "routes")].filter(Boolean).join(" ");
    const facts = [
      call.shadowOf ? `shadow of ${call.shadowOf}: ${COMPARISONS[call.comparison]}` : `${call.action} via ${via}`,
      call.template && "Pod template",
      call.exception && waiver(call.exception),
      call.cache !== "off" && `cache ${call.cache}`,
    ];
    const warnings = [...ownWarnings(call), more(call.warningsLeftOut, "warnings")].filter(Boolean);
    return element(
      "div.call",
      element("div", element("b", call.backend), element("small", facts.filter(Boolean).join(" · "))),
      element("div", badge(call.effect)),
      track,
      element("span.number", duration(call.elapsedMs)),
      call.message && element(`p.said.${tone(call.effect)}`, call.message),
      warnings.map((warning) => element("p.said.warn", `Warning: ${warning}`)),
    );
  };
  const facts = [!calls.length && "No route matched", more(callsLeftOut, "calls"), `by ${user}`, ...reviews.map(({ uid, replica }) => `uid ${uid}${replica ? ` on ${replica}` : ""}`)];
  const before = earlier.map(({ backend, outcome, message }) => element(`p.said.${tone(outcome)}`, element("span.quiet", `An earlier try, ${backend}: `), message));
  const refusalsFirst = calls.toSorted((a, b) => refuses(b) - refuses(a));
  return element("div.timeline", refusalsFirst.map(line), before.length > 0 && element("div.call", before), element("small", facts.filter(Boolean).join(" · "), firstTry && [" · first tried ", time(firstTry)]));
}

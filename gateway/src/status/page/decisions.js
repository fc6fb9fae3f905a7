// Recent decisions, each opening to a timeline of its calls.

import { Listing, badge, duration, element, tone } from "./elements.js";

const listing = new Listing("decisions");

export function objectName({ kind, subresource, namespace, name }) {
  const place = [kind === "Namespace" ? "" : namespace, name].filter(Boolean).join("/");
  return [kind, place, subresource && `(${subresource})`].filter(Boolean).join(" ");
}

/** Whether someone is reading the list, so that new rows must not push it along. */
export function isBeingRead() {
  return listing.section.querySelector("details[open], summary:focus-visible") !== null;
}

export function showDecisions(decisions, sort, matches) {
  const wanted = (decision) => !sort || sorts(decision).includes(sort);
  const shown = decisions.filter((decision) => wanted(decision) && matches(words(decision)));
  listing.show(shown, row, decisions.length ? "Nothing matches the filter." : "No review has arrived yet.");
}

/** The verdict, then what else happened. */
function sorts({ verdict, calls }) {
  const any = (test) => calls.some(test);
  const all = [
    verdict,
    any(({ effect }) => effect === "would_deny") && "would_deny",
    any(({ effect }) => effect.startsWith("failed")) && "failed",
    any(({ warnings }) => warnings) && "warned",
  ];
  return [...new Set(all.filter(Boolean))];
}

function words(decision) {
  const { uid, verdict, operation, user, calls } = decision;
  const said = calls.flatMap((call) => [call.backend, ...call.routes, call.message ?? "", ...(call.warnings ?? [])]);
  return [uid, verdict, operation, user, objectName(decision), ...said];
}

function row(decision) {
  const arrived = new Date(decision.arrived / 1000);
  const time = element("time.quiet", arrived.toLocaleTimeString("en-GB"));
  time.dateTime = time.title = arrived.toISOString();
  const [verdict, ...others] = sorts(decision);
  const soften = (sort) => (sort === "failed" && verdict !== "denied" ? "failed_open" : sort);
  const details = element(
    "details",
    element(
      "summary",
      time,
      element("span.verdict", badge(verdict)),
      element("span.object", element("span.quiet", decision.operation), " ", element("bdi", objectName(decision)), " ", others.map(soften).map(badge)),
      element("span.user.quiet", decision.user),
      element("span.phase.quiet", decision.phase),
      element("span.number", duration(decision.elapsed)),
    ),
  );
  details.dataset.uid = decision.uid;
  // Most rows are never opened, so their timelines are drawn on demand.
  details.addEventListener("toggle", () => details.append(timeline(decision)), { once: true });
  return details;
}

function timeline({ uid, user, dryRun, elapsed, calls, callsLeftOut }) {
  const end = Math.max(1, elapsed, ...calls.map((call) => call.started + call.elapsed));
  const share = (time) => `${(100 * time) / end}%`;
  const more = (count, what) => count > 0 && `and ${count} more ${what}`;
  const line = (call) => {
    const [bar, answer] = [element(`i.bar.${tone(call.effect)}`), element("i.answer")];
    Object.assign(bar.style, { left: share(call.started), width: share(call.elapsed) });
    answer.style.left = share(elapsed);
    const track = element("div.track", bar, answer);
    track.role = "img";
    track.title = `Began after ${duration(call.started)}. The line marks the answer, after ${duration(elapsed)}.`;
    const via = [call.routes.join(", "), more(call.routesLeftOut, "routes")].filter(Boolean).join(" ");
    const facts = [`${call.action} via ${via}`, call.cache !== "off" && `cache ${call.cache}`];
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
  const facts = [!calls.length && "No route matched", more(callsLeftOut, "calls"), `by ${user}`, dryRun && "dry run", `uid ${uid}`];
  return element("div.timeline", calls.map(line), element("small", facts.filter(Boolean).join(" · ")));
}

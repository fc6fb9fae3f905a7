// What is wrong, and what each replica runs.

import { Listing, badge, cell, counted, duration, element, note, number, sum, tableRow, time, update } from "./elements.js";
import { filterButton } from "./filter.js";
import { leadOf } from "./merge.js";

const WEEK_MICROSECONDS = 7 * 86400e6;
const OVERRIDES = { Warn: "only warns", Audit: "is only audited", Off: "is not called" };

const listing = new Listing("replicas");
const inUtc = (microseconds) => `${new Date(microseconds / 1000).toISOString().slice(0, 16).replace("T", " ")} UTC`;

/** A gateway's own page has one replica, with no name. `problems` are those of reading the replicas. */
export function showNotices(replicas, problems) {
  const lead = leadOf(replicas);
  const answering = replicas.filter(({ state }) => state === "answering");
  const differs = ({ state, activity }) => state === "answering" && activity.hash !== lead.activity.hash;
  const missing = replicas.filter(({ state }) => state === "missing");
  const notices = [
    ...problems.map((text) => ["bad", text]),
    ...missing.map(({ name, problem, activity }) => ["bad", `Replica ${name} is missing, so its ${activity ? "latest " : ""}decisions are not shown: ${problem}`]),
    ...answering.filter(differs).map(({ name, activity }) => ["warn", `Replica ${name} runs the configuration ${activity.hash}. The page shows ${lead.activity.hash}.`]),
  ];
  const own = Map.groupBy(answering.flatMap((one) => ownNotices(one.activity).map(([tone, text]) => ({ tone, text, name: one.name }))), ({ text }) => text);
  for (const [text, all] of own) {
    const place = all.length < answering.length ? `On ${all.map(({ name }) => name).join(", ")}: ` : "";
    notices.push([all[0].tone, place + text]);
  }
  update(document.getElementById("problems"), notices.map(([tone, text]) => element(`p.${tone}`, text)));

  document.getElementById("about").textContent = lead ? about(lead, answering.length, replicas) : "";
  listing.section.hidden = !replicas.some(({ name }) => name);
  if (!listing.section.hidden) listing.show(replicas, (one) => replicaRow(one, differs(one)), "");
}

function ownNotices({ now, certificateExpires, failingReloads, reloadProblems, staleRegistration, overrideProblems = [], overrides = [] }) {
  const left = (certificateExpires ?? Infinity) - now;
  const rejection = (what) =>
    what === "teams" ? "These files of teams were rejected. A team's last good files, if it has any, stay in force" : `Reloading the ${what} failed, so the last good version is in force`;
  const causes = (what) => reloadProblems?.[what].join("\n") ?? "The log has the cause.";
  const bad = [
    ...failingReloads.map((what) => `${rejection(what)}:\n${causes(what)}`),
    staleRegistration && `The registration is out of date, so some requests may not reach this gateway:\n${staleRegistration}`,
    ...overrideProblems.map((problem) => `An override may not be applied:\n${problem}`),
    left <= 0 && "The serving certificate has expired.",
    left > 0 && left < WEEK_MICROSECONDS && `The serving certificate expires at ${inUtc(certificateExpires)}.`,
  ];
  return [
    ...bad.filter(Boolean).map((text) => ["bad", text]),
    ...overrides.map(({ backend, action, end, reason }) => ["warn", `Override: ${backend} ${OVERRIDES[action]} until ${inUtc(end)}. Reason: ${reason}`]),
  ];
}

function about({ name, configuration, activity: { now, started, hash, certificateExpires } }, answering, replicas) {
  const running = replicas.filter(({ state }) => state !== "ended").length;
  return [
    name ? `${answering} of ${counted(running, "replica")} answering` : `This replica, since it started ${duration(now - started)} ago`,
    `version ${configuration.version}`,
    `configuration ${hash}`,
    certificateExpires > now && `certificate valid until ${inUtc(certificateExpires).slice(0, 10)}`,
  ].filter(Boolean).join(" · ");
}

function replicaRow({ name, state, age, activity, configuration }, differs) {
  const refused = activity && activity.reviews.denied + activity.reviews.failed;
  return tableRow(
    name,
    element("td.lead", filterButton("replica", name)),
    cell("State", "td.half", badge(state), differs && badge("other_configuration"), state !== "answering" && activity && note(`last read ${duration(age)} ago`)),
    cell("Configuration", "td.half", activity ? [element("code", activity.hash), note(`version ${configuration.version}`)] : "–"),
    cell("Started", "td.half", activity ? time(activity.started) : "–"),
    cell("Reviews", "td.number", activity ? number(sum(activity.reviews)) : "–"),
    cell("Refused", "td.number", activity ? number(refused) : "–"),
  );
}

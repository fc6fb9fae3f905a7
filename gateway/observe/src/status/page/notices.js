// What is wrong, and what each replica runs.

import { Listing, badge, cell, counted, dated, duration, element, note, number, sum, tableRow, time, update } from "./elements.js";
import { filterButton } from "./filter.js";

const listing = new Listing("replicas");

/** A gateway's own page has one replica, with no name. */
export function showNotices({ replicas, about }, notices) {
  update(document.getElementById("problems"), notices.map(([tone, text]) => element(`p.${tone}`, dated(text))));
  listing.section.hidden = !replicas.some(({ name }) => name);
  document.getElementById("about").replaceChildren(...(about ? dated(describe(about, replicas)) : []));
  if (!listing.section.hidden) listing.show(replicas, replicaRow, "");
}

function describe({ now, started, version, hash, certificateExpires }, replicas) {
  const [running, answering] = [({ state }) => state !== "ended", ({ state }) => state === "answering"].map((is) => replicas.filter(is).length);
  return [
    replicas[0].name ? `${answering} of ${counted(running, "replica")} answering` : `This replica, since it started ${duration(Date.parse(now) - Date.parse(started))} ago`,
    `version ${version}`,
    `configuration ${hash}`,
    Date.parse(certificateExpires) > Date.parse(now) && `certificate valid until ${certificateExpires.slice(0, 10)}`,
  ].filter(Boolean).join(" · ");
}

function replicaRow({ name, state, read }) {
  return tableRow(
    name,
    element("td.lead", filterButton("replica", name)),
    cell("State", "td.half", badge(state), read?.differs && badge("other_configuration"), state !== "answering" && read && note(`last read ${duration(read.ageMs)} ago`)),
    cell("Configuration", "td.half", read ? [element("code", read.hash), note(`version ${read.version}`)] : "–"),
    cell("Started", "td.half", read ? time(read.started) : "–"),
    cell("Reviews", "td.number", read ? number(sum(read.reviews)) : "–"),
    cell("Refused", "td.number", read ? number((read.reviews.denied ?? 0) + (read.reviews.failed_closed ?? 0)) : "–"),
  );
}

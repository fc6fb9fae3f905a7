// What the reader has chosen to see. It is kept in the URL, so links and Back work.

import { button, element, update } from "./elements.js";

const FIELDS = ["filter", "show", "namespace"];
/** These are chosen by pressing a name. Like the namespace, they match exactly. */
const NAMES = ["replica", "route", "backend", "exception"];

/** By the names of the URL's parameters. Empty means anything. */
export const chosen = {};

export const is = (key, ...names) => !chosen[key] || names.includes(chosen[key]);

/** Whether each typed term is in one of the words. */
export function matches(words) {
  const terms = chosen.filter.toLowerCase().split(/\s+/).filter(Boolean);
  return terms.every((term) => words.some((word) => word?.toLowerCase().includes(term)));
}

/** The ways in which people write an object: `Pod/web`, `shop/web` and `shop/Pod/web`. */
export const spellings = (namespace, object) => [`${namespace}/${object}`, `${namespace}/${object.slice(object.indexOf("/") + 1)}`];

/** A name that narrows the page to itself when pressed, and widens it when pressed again. */
export function filterButton(key, name) {
  const node = button("button.name", `${key} ${name}`, name);
  Object.assign(node.dataset, { choose: key, name });
  node.title = `Show only the ${key} ${name}`;
  node.ariaPressed = chosen[key] === name;
  return node;
}

export function showFilter(namespaces) {
  const option = (value, text) => Object.assign(element("option", text), { value });
  const names = [...new Set([...namespaces, chosen.namespace])].filter(Boolean).sort();
  update(document.getElementById("namespace"), [option("", "All namespaces"), ...names.map((name) => option(name, name))]);
  for (const key of FIELDS) {
    const field = document.getElementById(key);
    if (field.value !== chosen[key]) field.value = chosen[key];
  }
  const chip = (key) => {
    const node = button("button.chip", key, `${key} `, element("b", chosen[key]), " ×");
    Object.assign(node.dataset, { choose: key, name: chosen[key] });
    node.title = `Show every ${key}`;
    return node;
  };
  update(document.getElementById("chosen"), NAMES.filter((key) => chosen[key]).map(chip));
}

export function followFilter(redraw) {
  const search = document.getElementById("filter");
  let isTyping = false;
  const read = () => {
    const query = new URLSearchParams(location.search);
    for (const key of [...FIELDS, ...NAMES]) chosen[key] = query.get(key) ?? "";
    isTyping = false;
  };
  const choose = (key, value) => {
    chosen[key] = value;
    const url = new URL(location);
    url.search = new URLSearchParams(Object.entries(chosen).filter(([, one]) => one));
    // A typed text is one step back, not one for each letter.
    history[isTyping && key === "filter" ? "replaceState" : "pushState"](null, "", url);
    isTyping = key === "filter";
    redraw();
  };
  read();
  addEventListener("popstate", () => {
    read();
    redraw();
  });
  for (const key of FIELDS) document.getElementById(key).addEventListener("input", ({ target }) => choose(key, target.value));
  document.addEventListener("click", ({ target }) => {
    const pressed = target.closest("[data-choose]");
    if (!pressed) return;
    const { choose: key, name } = pressed.dataset;
    if (pressed.closest("#chosen")) search.focus();
    // The text that found the name might hide the rest of what there is to see of it.
    if (chosen[key] !== name) chosen.filter = "";
    choose(key, chosen[key] === name ? "" : name);
    if (document.activeElement.closest("section")) document.activeElement.scrollIntoView({ block: "nearest" });
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    search.focus();
    search.select();
  });
}

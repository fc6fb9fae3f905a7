// Lists of objects that show their first few until they are expanded.

import { button, element, keepingFocus, number, time } from "./elements.js";

const PREVIEW = 3;

/** An object, and under it a line for each thing that was said of it. */
export const finding = (namespace, object, when, lines) =>
  element("div.finding", element("div", element("bdi.quiet", namespace), " ", element("b", element("bdi", object))), time(when), lines);

/** The lists of one section, each under a key. */
export class Findings {
  #expanded = new Set();

  constructor(section, redraw) {
    section.addEventListener("click", ({ target }) => {
      const key = target.dataset.expand;
      if (key === undefined) return;
      if (!this.#expanded.delete(key)) this.#expanded.add(key);
      keepingFocus(redraw);
      document.activeElement.scrollIntoView({ block: "nearest" });
    });
  }

  /** A list that the reader has chosen by its name is whole anyway. */
  list(key, items, draw, isChosen) {
    const isWhole = isChosen || this.#expanded.has(key);
    const toggle = button("button.link", "expand", isWhole ? "List fewer" : `List all ${number(items.length)}`);
    Object.assign(toggle, { ariaExpanded: isWhole }).dataset.expand = key;
    return [...(isWhole ? items : items.slice(0, PREVIEW)).map(draw), items.length > PREVIEW && !isChosen && toggle];
  }
}

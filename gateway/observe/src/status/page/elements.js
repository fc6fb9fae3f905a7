// Building and updating the page. Strings only ever become text nodes and attribute values.

const MORE_ROWS = 100;
export const NO_MATCH = "Nothing matches the filter.";

/** `shape` is a tag and its classes, as in "td.number". Falsy children are left out. */
export function element(shape, ...children) {
  const [tag, ...classes] = shape.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat().filter(Boolean));
  return node;
}

/** A table cell, with the label that narrow screens show in place of the column's heading. */
export function cell(label, shape, ...children) {
  const node = element(shape, ...children);
  node.dataset.label = label;
  return node;
}

const TONES = {
  good: ["allowed", "healthy", "answering"],
  bad: ["denied", "failed", "failed_closed", "failing", "breaker_open", "missing"],
  warn: ["would_deny", "failed_open", "warned", "skipped", "unsteady", "shadow_differs", "overridden", "other_configuration", "Warn"],
  info: ["patched", "would_patch", "Deny"],
};

export const tone = (word) => Object.keys(TONES).find((key) => TONES[key].includes(word)) ?? "plain";
export const badge = (word) => element(`span.badge.${tone(word)}`, word.replace("_", " "));

/** A small line of those parts that are there. */
export const note = (...parts) => parts.some(Boolean) && element("small", parts.filter(Boolean).join(" · "));

/** Who answers for a backend or a route, and what it is for. */
export const purpose = ({ owner, description }) => note(owner && `owner: ${owner}`, description);

/** `key` tells it from the other controls of its section, so that it keeps the focus when it is redrawn. */
export function button(shape, key, ...children) {
  const node = element(shape, ...children);
  node.type = "button";
  node.dataset.key = key;
  return node;
}

/** A line for each term of a label selector. */
export const selectorClauses = (subject, { matchLabels = {}, matchExpressions = [] }) => [
  ...Object.entries(matchLabels).map(([key, value]) => `${subject} ${key}=${value}`),
  ...matchExpressions.map(({ key, operator, values = [] }) => `${subject} ${key} ${operator} ${values.join(", ")}`),
];

export const sum = (counts) => Object.values(counts).reduce((total, one) => total + one, 0);
export const number = (value = 0) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

const CLOCK = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", second: "2-digit" });

/** The date and the time in the reader's zone. */
export function time(text) {
  const date = new Date(text);
  const node = element("time", CLOCK.format(date).replace(",", ""));
  node.dateTime = node.title = date.toISOString();
  return node;
}

/** The text in pieces, of which the dates are not broken across lines. */
export const dated = (text) => text.split(/(\d{4}-\d\d-\d\d)/).map((piece, index) => (index % 2 ? element("span.date", piece) : piece));

export function percent(part, whole) {
  const share = (100 * part) / whole;
  if (share > 0 && share < 1) return "<1%";
  return share > 99 && share < 100 ? ">99%" : `${Math.round(share)}%`;
}

export function duration(milliseconds) {
  const microseconds = 1000 * milliseconds;
  const units = [[86400e6, "d"], [3600e6, "h"], [60e6, "min"], [1e6, "s"], [1e3, "ms"]];
  const [size, unit] = units.find(([size]) => microseconds >= size) ?? [1, "µs"];
  const amount = microseconds / size;
  return `${amount.toFixed(amount < 10 && size > 1 ? 1 : 0)}\u00a0${unit}`;
}

/** How each node looked when it was made. Opening a row does not change that. */
const looks = new WeakMap();

/** Gives `parent` these children. Those that look the same stay as they are. */
export function update(parent, children) {
  const unused = new Map([...parent.children].map((child) => [looks.get(child), child]));
  const wanted = children.map((child) => {
    const look = child.outerHTML;
    const same = unused.get(look);
    unused.delete(look);
    looks.set(child, look);
    return same ?? child;
  });
  const kept = new Set(wanted);
  [...parent.children].filter((child) => !kept.has(child)).forEach((child) => child.remove());
  wanted.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}

/** If `draw` replaces the focused control, the focus goes to its successor, or else to its section. */
export function keepingFocus(draw) {
  const focused = document.activeElement;
  const [section, row] = [focused.closest("section"), focused.closest("tr")?.dataset.key];
  draw();
  if (!section || (focused === document.activeElement && focused.checkVisibility())) return;
  const alike = [...section.querySelectorAll("button, summary")].filter(({ dataset }) => dataset.key && dataset.key === focused.dataset.key);
  (alike.find((one) => one.closest("tr")?.dataset.key === row) ?? alike[0] ?? section).focus({ preventScroll: true });
}

export function tableRow(key, ...cells) {
  const row = element("tr", ...cells);
  row.dataset.key = key;
  return row;
}

/** A section's list, which shows a page at a time however long it is. */
export class Listing {
  #limit;
  #last;

  constructor(id, limit = 10) {
    this.#limit = limit;
    this.section = document.getElementById(id);
    this.section.querySelector("footer button").addEventListener("click", () => {
      const firstNew = this.#limit;
      this.#limit += MORE_ROWS;
      this.show(...this.#last);
      this.section.querySelector(".rows").children[firstNew]?.querySelector("button, summary").focus();
    });
  }

  show(items, draw, whenEmpty) {
    this.#last = [items, draw, whenEmpty];
    const shown = items.slice(0, this.#limit);
    const cut = shown.length < items.length;
    const extent = cut ? `${number(shown.length)} of ${number(items.length)}` : "";
    update(this.section.querySelector(".rows"), shown.map(draw));
    this.section.classList.toggle("empty", items.length === 0);
    this.section.querySelector("footer").hidden = items.length > 0 && !cut;
    this.section.querySelector("footer span").textContent = items.length ? extent : whenEmpty;
    this.section.querySelector("footer button").hidden = !cut;
  }
}

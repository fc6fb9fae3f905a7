// Building and updating the page. Strings only ever become text nodes and attribute values.

const PAGE_SIZE = 25;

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
  good: ["allowed", "healthy"],
  bad: ["denied", "failed", "failed_closed", "failing", "breaker_open"],
  warn: ["would_deny", "failed_open", "warned", "unsteady", "Warn"],
  info: ["patched", "would_patch", "Deny"],
};

export const tone = (word) => Object.keys(TONES).find((key) => TONES[key].includes(word)) ?? "plain";
export const badge = (word) => element(`span.badge.${tone(word)}`, word.replace("_", " "));

/** A name that filters the page by itself when pressed. */
export function filterButton(name) {
  const button = element("button.name", name);
  button.dataset.filter = name;
  button.title = `Filter by ${name}`;
  return button;
}

export const sum = (counts) => Object.values(counts).reduce((total, one) => total + one, 0);
export const number = (value = 0) => value.toLocaleString("en");

export function percent(part, whole) {
  const share = (100 * part) / whole;
  if (share > 0 && share < 1) return "<1%";
  return share > 99 && share < 100 ? ">99%" : `${Math.round(share)}%`;
}

export function duration(microseconds) {
  const units = [[86400e6, "d"], [3600e6, "h"], [60e6, "min"], [1e6, "s"], [1e3, "ms"]];
  const [size, unit] = units.find(([size]) => microseconds >= size) ?? [1, "µs"];
  const amount = microseconds / size;
  return `${amount.toFixed(amount < 10 && size > 1 ? 1 : 0)}\u00a0${unit}`;
}

/** Gives `parent` these children. Those that look the same stay, and so does the focus. */
export function update(parent, children) {
  const unused = new Map([...parent.children].map((child) => [child.outerHTML, child]));
  const wanted = children.map((child) => {
    const same = unused.get(child.outerHTML);
    unused.delete(child.outerHTML);
    return same ?? child;
  });
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const buttons = () => [...parent.querySelectorAll("button")].filter((b) => b.title === focused?.title);
  const place = buttons().indexOf(focused);
  const kept = new Set(wanted);
  [...parent.children].filter((child) => !kept.has(child)).forEach((child) => child.remove());
  wanted.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
  if (focused !== document.activeElement) buttons()[place]?.focus({ preventScroll: true });
}

/** A section's list, which shows a page at a time however long it is. */
export class Listing {
  #limit = PAGE_SIZE;
  #last;

  constructor(id) {
    this.section = document.getElementById(id);
    this.section.querySelector("footer button").addEventListener("click", () => {
      this.#limit += 4 * PAGE_SIZE;
      this.show(...this.#last);
    });
  }

  show(items, draw, whenEmpty) {
    this.#last = [items, draw, whenEmpty];
    const shown = items.slice(0, this.#limit);
    const cut = shown.length < items.length;
    const note = cut ? `${number(shown.length)} of ${number(items.length)}` : "";
    update(this.section.querySelector(".rows"), shown.map(draw));
    this.section.classList.toggle("empty", items.length === 0);
    this.section.querySelector("footer").hidden = items.length > 0 && !cut;
    this.section.querySelector("footer span").textContent = items.length ? note : whenEmpty;
    this.section.querySelector("footer button").hidden = !cut;
  }
}

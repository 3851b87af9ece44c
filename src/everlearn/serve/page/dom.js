// Building the page. Text only ever enters as text nodes and properties, never as markup.

/** `el("p.hint", {hidden: true}, "text", child)`. The properties may be left out. */
export function el(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (content[0]?.constructor === Object) {
    const { style, list, ...properties } = content.shift();
    Object.assign(node, properties);
    Object.assign(node.style, style);
    if (list) node.setAttribute("list", list);
  }
  return fill(node, ...content);
}

export function fill(node, ...content) {
  node.replaceChildren(...content.flat(Infinity).filter((each) => each || each === 0));
  return node;
}

export const button = (text, onclick, kind = "") =>
  el(`button${kind}`, { type: "button", onclick }, text);
export const field = (text, input) => el("label", el("span", text), input);
export const tick = (text, input) => el("label.tick", input, text);
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${100 * share}%`;

export function screen(title, lead, ...content) {
  return el("section", el("h1", { tabIndex: -1 }, title), el("p.lead", lead), el("div.stack", content));
}

export function table([heading, ...rows]) {
  const cells = (tag, row) => el("tr", row.map((cell) => el(tag, cell)));
  const body = rows.map((row) => cells("td", row));
  return el("div.table", { tabIndex: 0 }, el("table", cells("th", heading), body));
}

/** A bar from `start` to `end`, which are shares of its width. */
export function meter(start, end, kind = "") {
  const style = { marginLeft: percent(start), width: percent(end - start) };
  return el(`div.meter${kind}`, el("i", { style }));
}

/** Opens a dialog, which removes itself when closed. */
export function dialog(title, ...content) {
  const node = el("dialog", { ariaLabel: title }, el("div.stack", el("h2", title), content));
  node.addEventListener("close", () => node.remove());
  document.body.append(node);
  node.showModal();
  return node;
}

export function confirmed(question, consequence, verb) {
  return new Promise((resolve) => {
    const choices = [button("Cancel", () => box.close()), button(verb, () => box.close("yes"), ".danger")];
    const box = dialog(question, el("p", consequence), el("div.row", choices));
    box.addEventListener("close", () => resolve(box.returnValue === "yes"));
  });
}

export function save(name, blob) {
  const href = URL.createObjectURL(blob);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

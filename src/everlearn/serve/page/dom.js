// Building the page. Text only ever enters as text nodes and properties, never as markup.

/** `el("p.hint", {hidden: true}, "text", child)`. The properties may be left out. */
export function el(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (content[0]?.constructor === Object) {
    const { style, attributes = {}, ...properties } = content.shift();
    Object.assign(node, properties);
    Object.assign(node.style, style);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  }
  return fill(node, ...content);
}

export function fill(node, ...content) {
  node.replaceChildren(...content.flat(Infinity).filter((each) => each || each === 0));
  return node;
}

export const button = (text, onclick, kind = "") => el(`button${kind}`, { type: "button", onclick }, text);
export const field = (text, input) => el("label", el("span", text), input);
export const textBox = (properties = {}) => el("input", { autocomplete: "off", ...properties });
export const panel = (title, ...content) => el("div.panel.stack", el("h2", title), content);
export const percent = (share) => `${100 * share}%`;

export function tick(text, checked, changed) {
  return el(
    "label.tick",
    el("input", { type: "checkbox", checked, onchange: ({ target }) => changed(target.checked) }),
    text,
  );
}

/** Each choice is a value, or a value with its words. */
export function list(choices, chosen, changed = () => null) {
  const options = choices
    .map((each) => [each].flat())
    .map(([value, words = value]) => new Option(words, value, false, value === chosen));
  return el("select", { onchange: ({ target }) => changed(target.value) }, options);
}

export function screen(title, lead, ...content) {
  return el("section", el("h1", { tabIndex: -1 }, title), el("p.lead", lead), el("div.stack", content));
}

export function table([heading, ...rows]) {
  const cells = (tag, row) =>
    el(
      "tr",
      row.map((cell) => el(tag, cell)),
    );
  const body = rows.map((row) => (row instanceof Node ? row : cells("td", row)));
  return heading && el("div.table", { tabIndex: 0 }, el("table", cells("th", heading), body));
}

/** A bar from `start` to `end`, which are shares of its width. */
export function meter(start, end, kind = "") {
  const style = { marginLeft: percent(start), width: percent(end - start) };
  return el(`div.meter${kind}`, el("i", { style }));
}

/** Opens a dialog. Its `closed` settles once it is gone. While `loss` names some work, it asks before it goes. */
export function dialog(title, content, loss = () => null) {
  const node = el("dialog", { ariaLabel: title }, el("div.stack", el("h2", title), content));
  node.closed = new Promise((resolve) => {
    // Browsers do not always let Esc be refused, so the dialog is opened again.
    node.onclose = async () => {
      if (node.returnValue || !loss()) {
        node.remove();
        return resolve(node.returnValue);
      }
      node.showModal();
      if (await confirmed("Discard your work?", loss(), "Discard it")) node.close("discarded");
    };
  });
  document.body.append(node);
  node.showModal();
  return node;
}

export async function confirmed(question, consequence, verb, kind = ".danger") {
  const choices = [button("Cancel", () => box.close()), button(verb, () => box.close("yes"), kind)];
  const box = dialog(question, [el("div.stack", consequence), el("div.row", choices)]);
  return (await box.closed) === "yes";
}

export function save(name, blob) {
  const href = URL.createObjectURL(blob);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

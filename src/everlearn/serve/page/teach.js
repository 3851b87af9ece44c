// Teach: gather a lesson, see its check, and commit it.

import { ask, form, job, known, refresh, task } from "./api.js";
import { button, counted, el, field, fill, screen } from "./dom.js";
import { belongTogether, dropZone } from "./files.js";
import { Cards, Sheet } from "./lesson.js";
import { Outcome, warningList } from "./outcome.js";

/** Lists, such as of columns to leave out, grow. Other fields are replaced. */
function joined(fields, more) {
  const grown = ([name, value]) => [name, Array.isArray(value) ? [...(fields[name] ?? []), ...value] : value];
  return { ...fields, ...Object.fromEntries(Object.entries(more).map(grown)) };
}

export function teachScreen() {
  const [holder, name] = [el("div"), el("input", { placeholder: "Optional", oninput: changed })];
  const actions = el("div.row.actions", field("Name of the lesson", name), el("button.primary", "Check this lesson"), button("Start over", () => use(null)));
  const zone = dropZone("Drop pictures, clips, folders, or a spreadsheet with its files.", add);
  const controls = el("fieldset.stack", zone, holder, actions);
  const outcome = new Outcome(controls);
  let [lesson, checked] = [null, null];
  use(null);

  function use(next) {
    lesson = next;
    fill(holder, lesson?.node);
    changed();
  }

  /** A check holds only for the lesson as it was. */
  function changed() {
    if (checked) ask(`jobs/${checked}`, { method: "DELETE" }).catch(() => null);
    checked = null;
    outcome.clear();
    holder.hidden = actions.hidden = lesson?.isEmpty ?? true;
  }

  async function add(files) {
    const earlier = lesson?.entries ?? [];
    if (!(lesson instanceof Sheet) && (await belongTogether([...earlier, ...files]))) {
      use(new Sheet(changed));
      lesson.add(earlier);
    }
    if (!lesson) use(new Cards(changed));
    lesson.add(files);
  }

  /** `wishes` are the ways on that were chosen after earlier refusals. */
  function check(wishes = {}) {
    changed();
    const failed = ({ message, waysOn = [] }) => {
      lesson.flag([message]);
      const offer = ({ purpose, fields }) => button(purpose[0].toUpperCase() + purpose.slice(1), () => check(joined(wishes, fields)));
      return el("div.row", waysOn.map(offer));
    };
    return outcome.run("Checking the lesson", async (signal, report) => {
      const [files, fields] = lesson.upload;
      await refresh();
      const choices = known.summary.model ? {} : known.choices;
      const { state } = known.summary;
      const body = form(files, { ...choices, state, name: name.value.trim(), check: true, ...joined(fields, wishes) });
      showCheck(await job("lessons", body, signal, report));
    }, { failed });
  }

  function showCheck({ id, warnings, result }) {
    checked = id;
    lesson.flag(warnings);
    const amount = counted(result.model.lessons.at(-1).n, "example");
    outcome.show(
      warnings.length ? ".warning" : "",
      warnings.length ? `${counted(warnings.length, "thing")} to look at first` : "The check found nothing wrong",
      warningList(warnings),
      el("p", `Nothing is saved yet. With these ${amount} the model would know ${result.knows}. ${result.verdict}`),
      el("div.row", button("Teach it", commit, ".primary"), button("Not now", changed)),
    );
  }

  function commit() {
    const id = checked;
    checked = null;
    return outcome.run("Saving the model", async () => {
      await ask(`jobs/${id}/commit`, { method: "POST" });
      await refresh();
      name.value = "";
      use(null);
      const { knows, verdict } = known.summary;
      const next = ["You can delete your own copies now. Teach more, or ", el("a", { href: "#try" }, "try the model"), "."];
      outcome.show(".good", "Taught", el("p", `The model now knows ${knows}. ${verdict}`), el("p", next));
    }, { canCancel: false });
  }

  function onsubmit(event) {
    event.preventDefault();
    check();
  }

  const lead = `Give examples, each with its ${task()}. They are deleted from the server as soon as they have been read.`;
  return {
    node: screen("Teach a lesson", lead, outcome.node, el("form", { onsubmit }, controls)),
    /** From the review. False while another lesson is at hand that they cannot join. */
    take(files) {
      if (controls.disabled || lesson instanceof Sheet) return false;
      if (!lesson) use(new Cards(changed));
      lesson.add(files);
      return true;
    },
  };
}

// Review: of many unlabelled files, label those that teach the most.

import { form, job, task } from "./api.js";
import { answer, card, targetInput } from "./cards.js";
import { button, counted, el, field, fill, screen, tick } from "./dom.js";
import { dropZone, withOwnPaths } from "./files.js";
import { Outcome, warningList } from "./outcome.js";

const PAGE = 20;

/** `teach` takes the confirmed files, and says whether it could. */
export function reviewScreen(teach) {
  const [list, next, more] = [el("ul.cards"), button("", handOver, ".primary"), button("", showMore)];
  const zone = dropZone("Drop many files that have no labels or scores yet.", sort);
  const controls = el("fieldset.stack", zone, list, el("div.row", more), el("div.row.actions", next));
  const outcome = new Outcome(controls);
  let [waiting, shown] = [[], []];
  const chosen = () => shown.filter(({ right, target }) => right.checked && target.value.trim());
  recount();

  function sort(dropped) {
    return outcome.run("Finding those most worth labelling", async (signal, report) => {
      const files = withOwnPaths(dropped, []);
      const { result, warnings } = await job("reviews", form(files, { skip_bad: true }), signal, report);
      const find = ({ input }) => files.find(({ path }) => `/${path}`.endsWith(`/${input.replaceAll("\\", "/")}`));
      waiting = result.map((row) => ({ row, ...find(row), start: row.start ?? 0, end: row.end }));
      waiting = waiting.filter(({ row, file }) => file && row.unfamiliar !== null);
      if (!waiting.length) throw new Error("only pictures, clips and recordings that are one file each can be reviewed here.");
      shown = [];
      fill(list);
      showMore();
      if (warnings.length) outcome.show(".warning", counted(warnings.length, "warning"), warningList(warnings));
      else outcome.clear();
    });
  }

  function showMore() {
    for (const input of waiting.splice(0, PAGE)) {
      const right = el("input", { type: "checkbox", onchange: recount });
      const value = input.row.label ?? Number(input.row.score?.toPrecision(3));
      const target = targetInput(task(), { value, oninput: () => ((right.checked = true), recount()) });
      const node = card(input, answer(input.row), field(`The right ${task()}`, target), tick("Confirmed", right));
      shown.push({ input, right, target, node });
      list.append(node);
    }
    recount();
  }

  function recount() {
    const count = chosen().length;
    fill(next, count ? `Make ${counted(count, "example")} the next lesson` : "Confirm or fix some answers");
    fill(more, `Show more of the other ${waiting.length}`);
    [next.disabled, next.parentNode.hidden, more.hidden] = [!count, !shown.length, !waiting.length];
  }

  function handOver() {
    const taken = chosen();
    const files = taken.map(({ input: { file, path, start, end }, target }) => ({ file, path, value: target.value, ...(end && { start, end }) }));
    if (!teach(files)) return outcome.show(".warning", "Another lesson is at hand", el("p", "Finish it or start over under Teach, and then come back."));
    for (const { node } of taken) node.remove();
    shown = shown.filter((each) => !taken.includes(each));
    recount();
  }

  const lead = "The files that the model would learn most from come first. Confirm or fix its answers, and they become the next lesson.";
  return { node: screen("Review", lead, outcome.node, controls), needsModel: true };
}

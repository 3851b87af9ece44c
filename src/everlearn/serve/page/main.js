// Which screen is shown. Each is made once, so that work on it outlasts a look at another.

import { known, refresh, task } from "./api.js";
import { button, el, fill, screen } from "./dom.js";
import { modelScreen } from "./model.js";
import { sentence } from "./outcome.js";
import { reviewScreen } from "./review.js";
import { startScreen } from "./start.js";
import { teachScreen } from "./teach.js";
import { tryScreen } from "./try.js";

const [main, nav] = ["main", "nav"].map((tag) => document.querySelector(tag));
const classes = el("datalist", { id: "classes" });
let screens;

async function show() {
  try {
    await refresh();
  } catch (error) {
    const failure = el("p.notice.error", { role: "alert" }, sentence(error.message));
    return fill(main, screen("The model cannot be shown", "", failure, el("div", button("Try again", show))));
  }
  const { name, model } = known.summary;
  fill(document.querySelector("#name"), name);
  fill(classes, model?.classes?.map((each) => new Option(each, each)));
  nav.hidden = !task();
  if (!task()) return fill(main, startScreen(show));

  screens ??= { teach: teachScreen(), try: tryScreen(), review: reviewScreen(toTeach), model: modelScreen() };
  const wanted = location.hash.slice(1);
  const key = Object.hasOwn(screens, wanted) ? wanted : model ? "try" : "teach";
  for (const link of nav.children) link.ariaCurrent = link.hash === `#${key}` ? "page" : null;
  const { node, needsModel, draw } = screens[key];
  if (model) draw?.();
  const first = el("p.panel.empty", "It has had no lesson yet. ", el("a", { href: "#teach" }, "Teach the first one"), ".");
  fill(main, needsModel && !model ? screen("This model is new", "", first) : node, classes);
  main.querySelector("h1").focus();
  document.title = `${main.querySelector("h1").textContent} · everlearn`;
}

function toTeach(files) {
  const isTaken = screens.teach.take(files);
  if (isTaken) location.hash = "teach";
  return isTaken;
}

addEventListener("hashchange", show);
// A file that is dropped beside its place would otherwise replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
show();

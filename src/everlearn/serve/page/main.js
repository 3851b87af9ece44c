// Which screen is shown. Each is made once, so that work on it outlasts a look at another.

import { known, refresh, task } from "./api.js";
import { button, el, fill, screen } from "./dom.js";
import { sitesOf } from "./edits.js";
import { modelScreen } from "./model.js";
import { reviewScreen } from "./review.js";
import { startScreen } from "./start.js";
import { teachScreen } from "./teach.js";
import { tryScreen } from "./try.js";
import { sentence } from "./words.js";

// Phones that cannot have iOS 17.4 lack this.
Map.groupBy ??= (items, keyOf) => {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
};

const [main, nav] = ["main", "nav"].map((tag) => document.querySelector(tag));
const suggestions = el("div", { hidden: true });
const screens = {
  teach: teachScreen(chooseTask),
  try: tryScreen(),
  review: reviewScreen(toTeach),
  model: modelScreen(),
};

async function show() {
  try {
    await refresh();
  } catch (error) {
    const failure = el("p.notice.error", { role: "alert" }, sentence(error.message));
    return fill(main, screen("The model cannot be shown", "", failure, el("div", button("Try again", show))));
  }
  const { name, model } = known.summary;
  fill(document.querySelector("#name"), name);
  nav.hidden = !task();
  if (!task()) return fill(main, startScreen(show));

  const wanted = location.hash.slice(1);
  const key = Object.hasOwn(screens, wanted) ? wanted : model ? "try" : "teach";
  for (const link of nav.children) link.ariaCurrent = link.hash === `#${key}` ? "page" : null;
  const { node, needsModel, draw } = screens[key];
  const first = el(
    "p.panel.empty",
    "It has had no lesson yet. ",
    el("a", { href: "#teach" }, "Teach the first one"),
    ".",
  );
  if (model || !needsModel) draw();
  fill(main, needsModel && !model ? screen("This model is new", "", first) : node, suggestions);
  main.querySelector("h1").focus();
  document.title = `${main.querySelector("h1").textContent} · everlearn`;
}

/** The names that the model knows are offered wherever one is typed. */
function suggest() {
  const { model } = known.summary;
  const names = {
    classes: model?.classes,
    sites: model && sitesOf(model),
    domains: Object.keys(model?.held_out?.per_domain ?? {}),
  };
  fill(
    suggestions,
    Object.entries(names).map(([id, own]) =>
      el(
        "datalist",
        { id },
        own?.map((each) => new Option(each, each)),
      ),
    ),
  );
}

function chooseTask() {
  known.choices.task = null;
  show();
}

function toTeach(cards) {
  screens.teach.pile.adopt(cards);
  location.hash = "teach";
}

addEventListener("hashchange", show);
addEventListener("refreshed", suggest);
// Another tab may have taught the model meanwhile.
addEventListener("focus", async () => {
  const before = known.summary?.state;
  await refresh().catch(() => null);
  if (before && before !== known.summary.state)
    Object.values(screens)
      .find(({ node }) => node.isConnected)
      ?.draw();
});
// A file that is dropped beside its place would otherwise replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
show();

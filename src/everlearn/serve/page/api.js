// Talking to the server, and what the page knows of the model.

const TRIES = 4;

/** The address may bring a token at any time, as the server has a new one after each start. */
function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!given) return;
  sessionStorage.token = given;
  history.replaceState(null, "", location.pathname);
}

/** `summary` is the server's. `choices` are those for a new model, until a lesson fixes them. */
export const known = { summary: null, choices: { task: null, scores: [], difficulty: false } };

export async function refresh() {
  takeToken();
  known.summary = await ask("summary");
  dispatchEvent(new Event("refreshed"));
}

export const model = () => known.summary.model;
export const task = () => model()?.task ?? known.choices.task;
export const hasDifficulty = () =>
  task() === "score" && (model() ? model().options.difficulty : known.choices.difficulty);

/** The names of several scores, or none. */
export function scoreNames() {
  const names = model()?.score_columns ?? known.choices.scores;
  return task() === "score" && names.length > 1 ? names : [];
}

/** The fields that tell the server of a new model's choices. */
export const newModelFields = () => (model() ? {} : { task: task(), difficulty: hasDifficulty() });

/** Sends `json`, or `files` with `fields`. Each file has a `path`, and `sentAs` if that is another. */
export async function request(path, { json, files, fields = {}, ...options } = {}) {
  const headers = sessionStorage.token ? { Authorization: `Bearer ${sessionStorage.token}` } : {};
  if (json) headers["Content-Type"] = "application/json";
  const body = json ? JSON.stringify(json) : files && form(files, fields);
  await refuseLost(files ?? []);
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    headers,
    body,
    ...options,
  }).catch(unanswered);
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail ?? `the server answered with error ${response.status}.`), {
    status: response.status,
  });
}

export const ask = async (path, options) => (await request(path, options)).json().catch(unanswered);

function unanswered(error) {
  if (error.name === "AbortError") throw error;
  throw Object.assign(
    new Error("The server does not answer. Check that everlearn is still running, and try again."),
    { isUnanswered: true },
  );
}

/** Given a file that has changed since it was chosen, Chromium fails as if the server were gone, and Firefox waits for ever. */
export const isLost = (file) =>
  file
    .slice(0, 1)
    .arrayBuffer()
    .then(
      () => false,
      () => true,
    );

async function refuseLost(files) {
  const areLost = await Promise.all(files.map(({ file }) => isLost(file)));
  const lost = files.filter((_, place) => areLost[place]);
  if (!lost.length) return;
  const others = lost.length > 1 ? ` So have ${lost.length - 1} more.` : "";
  throw Object.assign(
    new Error(
      `${lost[0].path} has been changed, moved or deleted since you chose it.${others} Add it again.`,
    ),
    { lost },
  );
}

function form(files, fields) {
  const { limits } = known.summary;
  if (files.length > limits.files || files.reduce((sum, each) => sum + each.file.size, 0) > limits.bytes) {
    const most = `${limits.files.toLocaleString()} files and ${limits.bytes / 1e9} GB`;
    throw new Error(`at most ${most} can be sent at once. Send these in several parts.`);
  }
  const body = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat()) if (value) body.append(name, value);
  }
  for (const { file, path, sentAs = path } of files) body.append("files", file, sentAs);
  return body;
}

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** For a request that does no harm if it is made twice, so that a lost reply loses nothing. */
export async function insist(path, options) {
  for (let tries = 1; ; tries++) {
    try {
      return await ask(path, options);
    } catch (error) {
      if (!error.isUnanswered || tries === TRIES) throw error;
      await sleep(300 * tries);
    }
  }
}

/** Starts a job and follows it to its end. `signal` cancels it. */
export async function job(path, content, signal, report = () => null) {
  let status = await ask(path, { ...content, signal });
  for (let pause = 30; ["waiting", "running"].includes(status.state); pause = Math.min(pause + 10, 500)) {
    report(status.activity ?? "Waiting for its turn", status.done, status.total);
    await sleep(pause);
    status = await insist(`jobs/${status.id}`, { method: signal.aborted ? "DELETE" : "GET" });
  }
  if (status.state === "cancelled") throw new DOMException("", "AbortError");
  if (status.error)
    throw Object.assign(new Error(status.error), { waysOn: status.ways_on, findings: status.findings });
  return status;
}

export const discard = (id) => ask(`jobs/${id}`, { method: "DELETE" }).catch(() => null);

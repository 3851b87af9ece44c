// Talking to the server, and what the page knows of the model.

/** The address may bring a token at any time, as the server has a new one after each start. */
function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!given) return;
  sessionStorage.token = given;
  history.replaceState(null, "", location.pathname);
}

/** `summary` is the server's. `choices` are those of the first screen, until a lesson fixes them. */
export const known = { summary: null, choices: null };

export async function refresh() {
  takeToken();
  known.summary = await ask("summary");
}

export const task = () => known.summary.model?.task ?? known.choices?.task;
export const grain = () => known.summary.model?.options.separate ?? "lesson";

export async function request(path, { json, ...options } = {}) {
  const headers = sessionStorage.token ? { Authorization: `Bearer ${sessionStorage.token}` } : {};
  if (json) {
    headers["Content-Type"] = "application/json";
    options.body = JSON.stringify(json);
  }
  const method = options.body ? "POST" : "GET";
  const response = await fetch(`api/${path}`, { method, headers, ...options }).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw new Error("everlearn does not answer. Check that it is still running, and try again.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const error = new Error(detail ?? `the server answered with error ${response.status}.`);
  throw Object.assign(error, { status: response.status });
}

export const ask = async (path, options) => (await request(path, options)).json();

/** `files` each have a `path` and a `file`. */
export function form(files, fields = {}) {
  const { limits } = known.summary;
  if (files.length > limits.files || files.reduce((sum, each) => sum + each.file.size, 0) > limits.bytes) {
    const most = `${limits.files.toLocaleString()} files and ${limits.bytes / 1e9} GB`;
    throw new Error(`at most ${most} can be sent at once. Send these in several parts.`);
  }
  const body = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat()) if (value) body.append(name, value);
  }
  for (const { file, path } of files) body.append("files", file, path);
  return body;
}

/** Starts a job and follows it to its end. `signal` cancels it. */
export async function job(path, body, signal, report) {
  let status = await ask(path, { body, signal });
  for (let pause = 50; ["waiting", "running"].includes(status.state); pause = Math.min(pause + 10, 500)) {
    report(status.activity ?? "Waiting for its turn", status.done, status.total);
    await new Promise((resolve) => setTimeout(resolve, pause));
    status = await ask(`jobs/${status.id}`, { method: signal.aborted ? "DELETE" : "GET" });
  }
  if (status.state === "cancelled") throw new DOMException("", "AbortError");
  if (status.error) throw Object.assign(new Error(status.error), { waysOn: status.ways_on });
  return status;
}

// Keeps the page up to date for as long as it can be seen.

/** @import { Answer, Details } from "./api.js" */
import { choices } from "./address.js";
import { getBoard, getDetails } from "./api.js";
import { dialog, drawBoard, drawJob } from "./page.js";

const RETRY_MILLISECONDS = 2000;
const LOADING = "Reading its pods and Events…";
const NO_SERVER = {
  title: "batchgate ui does not answer.",
  message: "If the command has ended, run it again.",
};

/** @type {Answer} */
let answer = { survey: 0, namespace: "", problem: null, view: null };
let following = new AbortController();

/** Starts afresh, with the choices that the URL has now. */
export async function follow() {
  following.abort();
  following = new AbortController();
  const { signal } = following;
  /** @type {Details | string} */
  let details = LOADING;
  let seen = 0;
  if (!choices().job) dialog.close();
  do {
    const fresh = await getBoard(choices(), seen, signal).catch(() => null);
    if (signal.aborted) return;
    answer = fresh ?? { ...answer, problem: NO_SERVER };
    drawBoard(answer);
    if (!fresh) await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    seen = fresh?.survey ?? 0;
    if (!fresh?.view) continue;

    const { view, problem } = fresh;
    if (!dialog.open) drawJob(view, details);
    if (view.job && !problem) details = await getDetails(view.job.id, signal).catch(unread);
    if (!signal.aborted) drawJob(view, problem && details === LOADING ? problem.title : details);
  } while (!signal.aborted && !document.hidden);
}

/** @param {Error} error */
function unread(error) {
  return `Its pods and Events cannot be read: ${error.message}`;
}

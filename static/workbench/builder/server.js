// The builder's requests.
import { byId } from "./dom.js";

export const urls = byId("builder").dataset;

/** Throws an Error with the server's reason. It has the `node` at fault, or the question of a 409 as `outdated`. */
export async function send(url, body, method = "POST") {
  const headers = { "Content-Type": "application/json", "X-CSRFToken": drafts.csrfToken() };
  const response = await fetch(url, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.redirected || response.status === 401) throw new Error("You are logged out. Reload the page and log in: your changes are kept.");
  if (response.ok) return response;
  if (response.status === 409) throw Object.assign(new Error("It has changed meanwhile."), { outdated: await response.json() });
  const { node, ...reasons } = await response.json().catch(() => ({ detail: `The request failed (${response.status}).` }));
  throw Object.assign(new Error(Object.values(reasons).flat().join(" ")), { node });
}

/**
 * Keeps a display in step with a question that changes. One request runs at a time, a repeated
 * question is not asked again, and an answer that is out of date is dropped.
 */
export function follower(element, ask, show) {
  let wanted, running;
  return async (question) => {
    if (wanted === JSON.stringify(question)) return;
    wanted = JSON.stringify(question);
    if (running) return;
    running = true;
    element.classList.add("waiting");
    let asked, answer;
    while (asked !== wanted) {
      asked = wanted;
      answer = await ask(JSON.parse(asked)).catch((error) => error);
    }
    if (answer instanceof Error) wanted = null;
    running = false;
    element.classList.remove("waiting");
    show(answer);
  };
}

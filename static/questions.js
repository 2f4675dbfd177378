// Asks before anything is destroyed or overwritten, in the one dialog of base.html.
const dialog = document.getElementById("question");

/** Resolves to whether the user pressed the button that reads `action`. */
export function ask({ detail, changes = [], action }) {
  if (dialog.open) return Promise.resolve(false);
  dialog.querySelector("p").textContent = detail;
  dialog.querySelector("ul").replaceChildren(...changes.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
  dialog.querySelector(".danger").textContent = action;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

// The shortcuts of the page behind the dialog must not act.
dialog.addEventListener("keydown", (event) => event.stopPropagation());

// A click on a button with data-confirm is held back, and repeated once the user has agreed.
let agreed = null;
document.addEventListener("click", async (event) => {
  const button = event.target.closest?.("[data-confirm]");
  if (!button || button === agreed) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  if (button.form && !button.formNoValidate && !button.form.reportValidity()) return;
  const action = button.dataset.action ?? button.ariaLabel ?? button.textContent.trim();
  if (!(await ask({ detail: button.dataset.confirm, action }))) return;
  agreed = button;
  button.click();
  agreed = null;
}, { capture: true });

// An htmx request from a stale page is sent again with the current version, if the user agrees.
document.addEventListener("htmx:responseError", async (event) => {
  const { xhr, requestConfig: request } = event.detail;
  if (xhr.status !== 409) return;
  const page = new DOMParser().parseFromString(xhr.responseText, "text/html");
  const details = JSON.parse(page.getElementById("outdated")?.textContent ?? "{}");
  if ((details.seen ?? null) === null) return;
  event.stopImmediatePropagation();
  if (!(await ask({ ...details, detail: page.getElementById("reason").textContent }))) return;
  request.formData.set("seen", details.seen);
  htmx.ajax(request.verb, request.path, { source: request.elt, values: request.formData });
}, { capture: true });

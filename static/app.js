// htmx drops a failed response silently; this says what happened.
(() => {
  const notice = document.getElementById("request-failed");

  function show(text) {
    notice.textContent = text;
    notice.hidden = false;
  }

  document.addEventListener("htmx:responseError", ({ detail }) => {
    const page = new DOMParser().parseFromString(detail.xhr.responseText, "text/html");
    show(page.getElementById("reason")?.textContent ?? `The request failed (${detail.xhr.status}).`);
  });
  document.addEventListener("htmx:sendError", () => show("The server cannot be reached."));
  document.addEventListener("htmx:afterRequest", ({ detail }) => {
    if (detail.successful) notice.hidden = true;
  });
})();

document.addEventListener("change", ({ target }) => {
  if (target.form?.hasAttribute("data-submit-on-change")) target.form.requestSubmit();
});

// A double click must not send a form twice. The pause ends, because a download leaves the page open.
(() => {
  const PAUSE = 3000;
  let last = {};
  addEventListener("submit", (event) => {
    const { target: form, submitter, timeStamp } = event;
    if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
    if (last.form === form && last.submitter === submitter && timeStamp - last.timeStamp < PAUSE) event.preventDefault();
    else last = { form, submitter, timeStamp };
  });
  addEventListener("pageshow", () => (last = {}));
})();

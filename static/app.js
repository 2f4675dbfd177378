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

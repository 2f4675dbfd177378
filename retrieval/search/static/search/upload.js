// A file that is picked, dropped anywhere or pasted becomes the query.
(() => {
  const field = () => document.querySelector("input[form=upload][type=file]");
  const mark = (name, on) => document.body.classList.toggle(name, on);

  function send(files) {
    if (!files?.length || !field()) return;
    const first = new DataTransfer();
    first.items.add(files[0]);
    field().files = first.files;
    mark("uploading", true);
    field().form.submit();
  }

  document.addEventListener("change", ({ target }) => target === field() && send(target.files));
  document.addEventListener("paste", (event) => send(event.clipboardData.files));
  document.addEventListener("dragover", (event) => {
    event.preventDefault();
    mark("dragging", true);
  });
  document.addEventListener("dragleave", () => mark("dragging", false));
  document.addEventListener("drop", (event) => {
    event.preventDefault();
    mark("dragging", false);
    send(event.dataTransfer.files);
  });
  window.addEventListener("pageshow", () => mark("uploading", false));

  // A category belongs to one collection.
  document.addEventListener("htmx:configRequest", ({ detail }) => {
    if (detail.triggeringEvent?.target.name === "collection") delete detail.parameters.category;
  });
})();

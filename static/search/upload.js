// A file that is picked, dropped anywhere or pasted becomes the query, and several become a batch.
(() => {
  const field = () => document.querySelector("input[form=upload][type=file]");
  const mark = (name, on) => document.body.classList.toggle(name, on);

  function send(files) {
    if (!files?.length || !field()) return;
    if (files.length > 1) {
      const detail = { files: [...files], upload: field().form };
      document.dispatchEvent(new CustomEvent("irma:batch", { detail }));
      return;
    }
    field().files = files;
    mark("uploading", true);
    field().form.submit();
  }

  document.addEventListener("change", ({ target }) => target === field() && send(target.files));
  document.addEventListener("paste", (event) => send(event.clipboardData.files));
  document.addEventListener("dragover", (event) => {
    event.preventDefault();
    mark("dragging", event.dataTransfer.types.includes("Files"));
  });
  document.addEventListener("dragleave", () => mark("dragging", false));
  document.addEventListener("drop", (event) => {
    event.preventDefault();
    mark("dragging", false);
    const { files } = event.dataTransfer;
    if (ownPicture || !files.length) return;
    // A drop zone with a field of its own, such as "Add a file", keeps what is dropped on it.
    const own = event.target.closest?.(".drop")?.querySelector("input:not([form=upload])");
    if (!own) return send(files);
    own.files = files;
    own.dispatchEvent(new Event("change", { bubbles: true }));
  });
  window.addEventListener("pageshow", () => mark("uploading", false));

  // A thumbnail that is dragged by a slip of the hand is a file too.
  let ownPicture = false;
  document.addEventListener("dragstart", () => (ownPicture = true));
  document.addEventListener("dragend", () => (ownPicture = false));
})();

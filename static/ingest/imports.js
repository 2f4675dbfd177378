import { tar } from "./tar.js";

const start = document.getElementById("start-import");
if (start) {
  // The last change of an option may not have reached the server yet.
  start.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of new FormData(document.getElementById("choices"))) formData.append(name, value);
  });
  // A wide table stays where it was scrolled to when the preview is drawn again.
  let scrolled = [];
  document.addEventListener("htmx:beforeSwap", () => {
    scrolled = [...document.querySelectorAll(".sheet > div")].map(({ id, scrollLeft }) => [id, scrollLeft]);
  });
  document.addEventListener("htmx:afterSwap", () => {
    for (const [id, left] of scrolled) document.getElementById(id)?.scrollTo({ left });
    start.elements.start.disabled = Boolean(document.getElementById("problem"));
  });
}

const form = document.getElementById("new-import");
if (form) {
  const picked = document.getElementById("picked-folder");
  const sources = [form.elements.archive, picked, form.elements.folder].filter(Boolean);
  for (const source of sources) {
    source.addEventListener("input", () => {
      for (const other of sources) if (other !== source) other.value = "";
    });
  }
  form.addEventListener("input", requireAccess);
  requireAccess();
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const data = new FormData(form);
    if (picked.files.length) data.set("archive", tar(picked.files));
    send(data);
  });
}

// The server checks this too, but only after an upload that may take an hour.
function requireAccess() {
  const { existing, name, access, new_group } = form.elements;
  const grouped = new_group.value.trim() || form.querySelector("[name=groups]:checked");
  const settled = existing.value || access.value === "open" || (access.value && grouped);
  name.required = !existing.value;
  access[0].setCustomValidity(settled ? "" : "Open the collection to everyone, or choose at least one group.");
}

function send(data) {
  const [state, progress, errors] = ["upload-state", "upload-progress", "import-errors"].map((id) =>
    document.getElementById(id),
  );
  const busy = (text) => {
    form.querySelector("[type=submit]").disabled = Boolean(text);
    progress.hidden = !text;
    state.textContent = text;
  };
  const request = new XMLHttpRequest();
  request.upload.onprogress = ({ loaded, total }) => {
    Object.assign(progress, { max: total, value: loaded });
    busy(`Uploading, ${Math.floor((100 * loaded) / total)} %`);
  };
  request.upload.onload = () => {
    progress.removeAttribute("value");
    busy("Matching labels to files");
  };
  request.onloadend = () => {
    busy("");
    if (request.status === 200) return location.assign(request.responseURL);
    const refusals = request.response?.querySelectorAll(".notice.error:not([hidden])") ?? [];
    errors.replaceChildren(...refusals);
    if (!refusals.length) {
      const reason = request.response?.getElementById("reason")?.textContent;
      const text = reason ?? "The upload broke off. It may be larger than the server allows.";
      errors.append(Object.assign(document.createElement("p"), { className: "notice error", textContent: text }));
    }
  };
  request.open("POST", form.action);
  request.setRequestHeader("X-Requested-With", "XMLHttpRequest");
  request.responseType = "document";
  busy("Uploading");
  request.send(data);
}

// Keeps a group's buttons saying how many images they act on.

const form = document.getElementById("members");

function count() {
  const ids = new FormData(form).getAll("image").join(" ").split(" ").filter(Boolean);
  for (const place of document.querySelectorAll("[data-count]")) place.textContent = ids.length;
}

/** A category that is picked by its words is sent as its text, which may be a code. */
function resolveName({ formData }) {
  const typed = formData.get("name")?.trim().toLowerCase();
  const named = [...form.querySelectorAll("#categories option")].filter((option) => option.text.toLowerCase() === typed);
  if (named.length === 1) formData.set("name", named[0].value);
}

if (form) {
  form.addEventListener("change", count);
  form.addEventListener("formdata", resolveName);
  window.addEventListener("pageshow", count);
  count();
}

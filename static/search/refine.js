// A result's sliders, ticks, tools and keys.
(() => {
  const WORDS = ["unlike", "somewhat unlike", "not rated", "somewhat alike", "alike"];
  const byId = (id) => document.getElementById(id);
  if (!byId("rate")) return;
  const marks = (form) => Object.entries(drafts.get(form.dataset.draft) ?? {});
  const ticked = (form) => marks(form).filter(([, value]) => value === true).map(([name]) => name.split("=")[1]);

  // The counts include the marks on images that a filter has since taken off the page.
  function show() {
    if (!byId("rate")) return;
    for (const slider of document.querySelectorAll(".rating")) {
      const rating = slider.valueAsNumber;
      slider.closest("li").dataset.rating = Math.sign(rating);
      slider.setAttribute("aria-valuetext", WORDS[2 + Math.sign(rating) * Math.ceil(2 * Math.abs(rating))]);
    }
    const [ratings, ticks] = [marks(byId("rate")).length, ticked(byId("collect")).length];
    byId("rated").textContent = ratings ? ` (${ratings})` : "";
    document.querySelector("#collect-tool summary").dataset.count = ticks ? ` (${ticks})` : "";
    byId("unmark").hidden = !(ratings + ticks);
  }

  document.addEventListener("drafts:changed", show);
  show();

  document.addEventListener("formdata", ({ target: form, formData }) => {
    if (form === byId("rate")) for (const [name, value] of marks(form)) formData.set(name, value);
    if (form !== byId("collect")) return;
    for (const id of ticked(form)) if (!formData.getAll("ticked").includes(id)) formData.append("ticked", id);
  });

  document.addEventListener("click", ({ target }) => {
    if (target.id !== "unmark") return;
    for (const id of ["rate", "collect"]) drafts.drop(byId(id).dataset.draft);
    drafts.restore();
  });

  document.addEventListener("submit", ({ target: form }) => {
    if (form.matches("#rate, .marker form")) scrollTo(0, 0); // The new ranking is read from its top.
  });

  document.addEventListener("keydown", (event) => {
    const open = document.querySelector(".tools details[open]");
    if (event.key === "Escape" && open) {
      open.open = false;
      open.querySelector("summary").focus();
    }
    const typing = event.target.matches("textarea, input:not([type=range], [type=checkbox])");
    const key = (event.ctrlKey || event.metaKey) && !typing && event.key.toLowerCase();
    if (key !== "z" && key !== "y") return;
    event.preventDefault();
    byId(key === "y" || event.shiftKey ? "redo" : "undo")?.click();
  });
})();

// Keeps the ticks, "this page" and "all hits" in agreement, and says how many images they mean.
(() => {
  const form = document.getElementById("selection");
  if (!form) return;
  const ticks = [...form.querySelectorAll("[name=ticked]")];
  const page = document.getElementById("tick-page");
  const all = form.querySelector("[name=all]");
  let last = null;

  function show() {
    const ticked = ticks.filter((tick) => tick.checked).length;
    page.checked = ticked === ticks.length;
    if (all && !page.checked) all.checked = false;
    const count = all?.checked ? Number(all.dataset.count) : ticked;
    const images = `${count.toLocaleString("en")} image${count === 1 ? "" : "s"}`;
    document.getElementById("selected").value = count
      ? `${images} selected`
      : "Tick images to label, mark or collect them. Shift ticks a range.";
    const confirm = `Delete ${images} of ${form.dataset.collection} for good, with their originals, labels and findings?`;
    Object.assign(document.getElementById("delete")?.dataset ?? {}, { confirm, action: `Delete ${images}` });
  }

  form.addEventListener("click", ({ target, shiftKey }) => {
    const at = ticks.indexOf(target);
    let changed = target === page || target === all ? ticks : [];
    if (at >= 0) {
      if (shiftKey && last !== null) changed = ticks.slice(Math.min(at, last), Math.max(at, last) + 1);
      last = at;
    }
    if (at < 0 && !changed.length) return;
    for (const tick of changed) tick.checked = target.checked;
    show();
    drafts.save(form);
  });

  form.addEventListener("keydown", ({ key, target }) => {
    if (key === "Enter" && target.matches(".tool input")) target.nextElementSibling.click();
  });

  // The value of "all hits" is their fingerprint, so a draft ticks it only while they are the same.
  document.addEventListener("drafts:changed", show);
  show();
})();

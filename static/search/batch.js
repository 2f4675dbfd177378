// Many files give a table. They are sent one by one, and their names stay in this tab's drafts.
//
// The address lists each row's query, or 0. The draft has each row's name, its problem, and whether
// it is still missing, so a table that was left halfway says which files it lacks.
(() => {
  const LEFT = "Not searched: the page was left before its turn.";
  const byId = (id) => document.getElementById(id);
  const rows = () => document.querySelectorAll("#batch tbody tr");
  const key = () => `batch ${new URLSearchParams(location.search).get("table")}`;
  let entries = drafts.get(key()) ?? [];
  let [running, excess] = [false, 0];
  /** The files that are still to be sent, by the number of their row. */
  const files = new Map();

  function show() {
    rows().forEach((row, index) => {
      const { name, problem, missing } = entries[index] ?? {};
      if (!name) return;
      row.querySelector(".name").textContent = row.querySelector("[name=name]").value = name;
      if (!problem) return;
      const waits = running && missing && problem === LEFT;
      row.lastElementChild.className = waits ? "muted" : "errorlist";
      row.lastElementChild.textContent = row.querySelector("[name=problem]").value = waits ? "Waiting…" : problem;
    });
    if (!entries.length) return;
    const missing = entries.filter((entry) => entry.missing).length;
    const count = missing ? `${entries.length - missing} of ${entries.length} files` : `${entries.length} files`;
    const words = [count];
    if (missing && !running) words.push(`${missing} not searched`);
    if (excess) words.push(`${excess} more left out, as a table takes ${entries.length}`);
    byId("batch").querySelector("[role=status]").textContent = words.join("; ");
    byId("retry").hidden = running || !files.size;
    byId("again").hidden = running || missing === files.size;
    // Leaving the page would stop the files that are still to be sent.
    for (const link of document.querySelectorAll("#batch a")) link.target = running ? "_blank" : "";
  }

  function remember() {
    const address = new URL(location);
    address.searchParams.delete("query");
    for (const { id } of entries) address.searchParams.append("query", id);
    history.replaceState({}, "", address);
    drafts.set(key(), entries);
    drafts.set("last batch", address.pathname + address.search);
    show();
  }

  /** The file's row, or the problem and whether sending the file again could help. */
  async function send(file) {
    const [body, options] = [new FormData(), new URLSearchParams(location.search)];
    body.set("image", file);
    options.delete("query");
    try {
      const headers = { "X-CSRFToken": drafts.csrfToken() };
      const response = await fetch(`${location.pathname}?${options}`, { method: "POST", headers, body });
      const text = await response.text();
      if (response.redirected) return { problem: "Not searched: log in again, in another tab.", missing: true };
      if (response.ok) return { html: text };
      const reason = new DOMParser().parseFromString(text, "text/html").getElementById("reason");
      return { problem: reason?.textContent ?? "The server did not take it.", missing: response.status !== 413 };
    } catch {
      return { problem: "Not searched: the server could not be reached.", missing: true };
    }
  }

  async function run() {
    running = true;
    remember();
    for (const [index, file] of [...files]) {
      const { html, problem, missing } = await send(file);
      if (html) rows()[index].outerHTML = html;
      const row = rows()[index];
      const id = Number(row.querySelector("[name=query]").value);
      entries[index] = { name: file.name, id, missing, problem: id ? "" : problem ?? row.querySelector("[name=problem]").value };
      if (!missing) files.delete(index);
      htmx.process(row);
      remember();
    }
    running = false;
    show();
  }

  function begin(all, upload) {
    byId("search").replaceWith(byId("batch-template").content);
    const batch = byId("batch");
    history.pushState({}, "", `${batch.dataset.url}${new URL(upload.action).search}&table=${Date.now()}`);
    addEventListener("popstate", () => location.reload());
    entries = all.slice(0, batch.dataset.most).map((file, index) => {
      files.set(index, file);
      batch.querySelector("tbody").append(batch.querySelector("template").content.cloneNode(true));
      return { name: file.name, id: 0, missing: true, problem: LEFT };
    });
    excess = all.length - entries.length;
    run();
  }

  function resume(picked) {
    for (const file of picked) {
      const index = entries.findIndex(({ name, missing }, at) => missing && name === file.name && !files.has(at));
      if (index >= 0) files.set(index, file);
    }
    if (!running) run();
  }

  document.addEventListener("irma:batch", ({ detail }) => begin(detail.files, detail.upload));
  document.addEventListener("click", ({ target }) => target.id === "retry" && run());
  document.addEventListener("change", ({ target }) => target.closest("#again") && resume(target.files));
  document.addEventListener("htmx:afterSettle", show);
  addEventListener("beforeunload", (event) => running && event.preventDefault());
  show();

  const last = byId("last-batch");
  if (last && drafts.get("last batch")) Object.assign(last, { href: drafts.get("last batch"), hidden: false });
})();

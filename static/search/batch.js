// Many files give a table. Their names stay in this tab's history, and are stored nowhere else.
(() => {
  const rows = () => document.querySelectorAll("#batch tbody tr");

  function showNames() {
    rows().forEach((row, index) => {
      const { name, problem } = history.state?.files?.[index] ?? {};
      if (!name) return;
      row.querySelector(".name").textContent = row.querySelector("[name=name]").value = name;
      if (problem) row.lastElementChild.textContent = row.querySelector("[name=problem]").value = problem;
    });
  }

  async function rowFor(file, upload, url) {
    const body = new FormData(upload);
    body.set("image", file);
    const response = await fetch(url + new URL(upload.action).search, { method: "POST", body });
    const text = await response.text();
    if (response.ok && !response.redirected) return text;
    const page = new DOMParser().parseFromString(text, "text/html");
    throw new Error(page.getElementById("reason")?.textContent ?? "The server did not take it.");
  }

  async function predict(all, upload) {
    document.getElementById("search").replaceWith(document.getElementById("batch-template").content);
    const batch = document.getElementById("batch");
    const [table, status] = [batch.querySelector("tbody"), batch.querySelector("[role=status]")];
    const [files, done, ids] = [all.slice(0, batch.dataset.most), [], new URLSearchParams()];
    history.pushState({}, "", batch.dataset.url);
    addEventListener("popstate", () => location.reload());
    for (const file of files) {
      status.textContent = `${done.length} of ${files.length}`;
      let problem = "";
      try {
        table.insertAdjacentHTML("beforeend", await rowFor(file, upload, batch.dataset.url));
      } catch (error) {
        table.append(batch.querySelector("template").content.cloneNode(true));
        problem = error.message;
      }
      const row = table.lastElementChild;
      const id = row.querySelector("[name=query]").value;
      if (id === "0") problem ||= row.querySelector("[name=problem]").value;
      ids.append("query", id);
      done.push({ name: file.name, problem });
      history.replaceState({ files: done }, "", `?${ids}`);
      showNames();
      htmx.process(row);
    }
    const left = all.length - files.length;
    status.textContent = `${files.length} files${left ? `. ${left} more were left out: that is all that one table takes.` : ""}`;
  }

  document.addEventListener("irma:batch", ({ detail }) => predict(detail.files, detail.upload));
  document.addEventListener("htmx:afterSettle", showNames);
  showNames();
})();

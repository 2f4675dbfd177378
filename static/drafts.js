// Keeps work in progress when a page is left or a request fails: forms, other values and scrolling.
//
// Drafts stay in the tab's sessionStorage, so they outlast an expired login and end with the tab.
// They are erased when another user logs in, and in every tab when the user logs out.
const drafts = (() => {
  const { user } = document.documentElement.dataset;
  const get = (key) => JSON.parse(sessionStorage.getItem(`draft ${key}`));
  const set = (key, value) => sessionStorage.setItem(`draft ${key}`, JSON.stringify(value));
  const drop = (key) => sessionStorage.removeItem(`draft ${key}`);

  function claim() {
    const logout = localStorage.getItem("logout");
    const owner = get("owner");
    if (owner && (owner.logout !== logout || (user && owner.user !== user))) sessionStorage.clear();
    if (user) set("owner", { user, logout });
  }

  // A form with data-draft="KEY" keeps each field that differs from what the server sent.
  const UNKEPT = ["hidden", "password", "file", "submit", "button"];
  const isKept = (field) => field.name && !UNKEPT.includes(field.type) && "value" in field;
  const isBox = (field) => field.type === "checkbox" || field.type === "radio";
  const nameOf = (field) => (isBox(field) ? `${field.name}=${field.value}` : field.name);
  const valueOf = (field) => (isBox(field) ? field.checked : field.value);

  function defaultOf(field) {
    if (isBox(field)) return field.defaultChecked;
    if (field.type === "range") return String(Number(field.defaultValue));
    if (!field.options) return field.defaultValue;
    return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0])?.value;
  }

  function save(form) {
    const values = get(form.dataset.draft) ?? {};
    for (const field of [...form.elements].filter(isKept)) {
      if (valueOf(field) === defaultOf(field)) delete values[nameOf(field)];
      else values[nameOf(field)] = valueOf(field);
    }
    if (Object.keys(values).length) set(form.dataset.draft, values);
    else drop(form.dataset.draft);
    document.dispatchEvent(new Event("drafts:changed"));
  }

  function restore() {
    for (const form of document.querySelectorAll("form[data-draft]")) {
      const values = get(form.dataset.draft) ?? {};
      for (const field of [...form.elements].filter(isKept)) {
        const value = values[nameOf(field)] ?? defaultOf(field);
        if (value !== valueOf(field)) field[isBox(field) ? "checked" : "value"] = value;
      }
    }
    document.dispatchEvent(new Event("drafts:changed"));
  }

  // The server has accepted a form if it redirects to a page that shows no error.
  // Otherwise the fold that holds the form is opened again, so that its input can be mended.
  function settle() {
    const redirected = performance.getEntriesByType("navigation")[0].redirectCount > 0;
    const refused = !user || document.querySelector(".notice.error:not([hidden])");
    const { ended = [], fold } = get("sent") ?? {};
    if (redirected && !refused) ended.forEach(drop);
    if (refused) addEventListener("load", () => document.getElementById(fold)?.toggleAttribute("open", true));
    drop("sent");
  }

  // Logging in again changes the token, so the one that came with the page may be out of date.
  const csrfToken = () => document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];

  document.addEventListener("input", ({ target }) => target.form?.dataset.draft && save(target.form));
  document.addEventListener("submit", ({ target: form, submitter }) => {
    const token = form.elements.csrfmiddlewaretoken;
    if (token) token.value = csrfToken() ?? token.value;
    const ended = [form.dataset.draft, submitter?.dataset.endsDraft];
    set("sent", { ended: ended.filter(Boolean), fold: (submitter ?? form).closest("details")?.id });
    if (form.getAttribute("id") !== "logout") return;
    localStorage.setItem("logout", Date.now());
    sessionStorage.clear();
  });
  document.addEventListener("htmx:configRequest", ({ detail }) => {
    detail.headers["X-CSRFToken"] = csrfToken() ?? detail.headers["X-CSRFToken"];
    detail.formData.delete("csrfmiddlewaretoken");
  });
  document.addEventListener("htmx:afterSettle", restore);
  addEventListener("storage", claim);
  addEventListener("pageshow", () => {
    claim();
    restore();
  });

  // A page with data-scroll="KEY" opens where the last page with that key was left.
  const scrollKey = () => document.querySelector("[data-scroll]")?.dataset.scroll;
  addEventListener("pagehide", () => {
    if (scrollKey() && get("owner")) set("scroll", { key: scrollKey(), top: scrollY });
  });

  claim();
  settle();
  restore();
  if (scrollKey() && get("scroll")?.key === scrollKey()) scrollTo(0, get("scroll").top);
  return { get, set, drop, save, restore, csrfToken };
})();

// Saves a version of the network or an experiment, exports it, and keeps what is not saved yet.
import { ask } from "../../questions.js";
import { given } from "./catalogue.js";
import { byId, make, parameterField } from "./dom.js";
import { send, urls } from "./server.js";

const KEY = `builder ${location.pathname}`;

/** The first of `name`, `name-2`, `name-3` that no experiment and none of the user's networks has. */
function freeName(name) {
  let free = name;
  for (let n = 2; given.taken.includes(free) || given.networks.includes(free); n++) free = `${name}-${n}`;
  return free;
}

export class Saving {
  #dialog = byId("saving");
  #form = this.#dialog.querySelector("form");
  #problem = this.#dialog.querySelector(".notice");
  /** The values that the dialog binds, or null while it saves a version. */
  #settings = null;
  /** The version of the experiment on which the changes were made. */
  #seen = given.seen;
  #leaving = false;
  /** The link that the user was about to follow, and goes on to with the saved experiment. */
  #next = null;

  /** `blame` gets an error that names a node. `selection` returns what is selected. */
  constructor(draft, blame, selection) {
    Object.assign(this, { draft, blame, opened: draft.snapshot });
    this.#form.onsubmit = (event) => this.#submit(event);
    this.#form.elements.name.oninput = () => this.#nameButton();
    byId("cancel").onclick = () => this.#dialog.close();
    draft.addEventListener("change", () => this.#keep());
    // The draft outlasts a link or a form, but not the closing of its tab.
    document.addEventListener("click", ({ target }) => (this.#leaving = Boolean(target.closest("a[href]"))));
    document.addEventListener("submit", ({ target }) => {
      if (target.closest("dialog")) return;
      this.#leaving = true;
      if (target.closest("#previewer")) drafts.set(`${KEY} selected`, selection());
    });
    addEventListener("beforeunload", (event) => !this.changed || this.#leaving || event.preventDefault());
  }

  get changed() {
    return this.draft.snapshot !== this.opened;
  }

  #keep() {
    byId("unsaved").hidden = !this.changed;
    if (this.changed) return drafts.set(KEY, { snapshot: this.draft.snapshot, seen: this.#seen });
    drafts.drop(KEY);
    this.#seen = given.seen;
  }

  /** Brings back the changes that were left in this tab. Returns the node to select again, if any. */
  resume() {
    const [kept, selected] = [drafts.get(KEY), drafts.get(`${KEY} selected`)];
    drafts.drop(`${KEY} selected`);
    if (kept) {
      this.#seen = kept.seen;
      this.draft.restore(kept.snapshot);
    }
    return selected;
  }

  discard() {
    this.draft.restore(this.opened);
  }

  open({ asExperiment, copy = false, next = null, reason = "" }) {
    document.activeElement.blur(); // This commits a value that is being typed.
    const { name, description } = this.#form.elements;
    const own = given.name.slice(0, 40);
    name.value = copy ? freeName(`${own}-copy`) : given.builtIn ? freeName(`my-${own}`) : given.name;
    description.value = given.description;
    this.#settings = asExperiment ? {} : null;
    this.#next = next;
    byId("saving-title").textContent = copy ? `Copy ${given.name}` : asExperiment ? "Save as an experiment" : "Save a version";
    byId("binding").hidden = !asExperiment;
    byId("bound").replaceChildren(...(asExperiment ? this.#bindingFields() : []));
    Object.assign(this.#problem, { textContent: reason, hidden: !reason, className: "notice warning" });
    this.#nameButton();
    this.#dialog.showModal();
    name.select();
  }

  #bindingFields() {
    return Object.entries(this.draft.nodes).flatMap(([id, node]) =>
      this.draft.kind(id).parameters.map((each) => {
        const key = `${id}.${each.name}`;
        return parameterField(each, key, node[each.name] ?? each.default, (value) => (this.#settings[key] = value));
      }),
    );
  }

  #nameButton() {
    const name = this.#form.elements.name.value.trim();
    const [taken, words] = this.#settings ? [given.taken, "Replace the experiment"] : [given.networks, "Save as its next version"];
    this.#form.querySelector("[type=submit]").textContent = taken.includes(name) ? words : "Save";
  }

  async #submit(event) {
    event.preventDefault();
    const name = this.#form.elements.name.value.trim();
    const description = this.#form.elements.description.value;
    const seen = given.isExperiment && name === given.name ? this.#seen : "";
    try {
      const page = await (this.#settings ? this.#saveExperiment(name, description, seen) : this.#saveNetwork(name, description));
      if (!page) return;
      drafts.drop(KEY);
      this.#leaving = true;
      this.#dialog.close();
      this.#next?.searchParams.set("experiment", name);
      location.assign(this.#next ?? page + location.search);
    } catch (error) {
      if (error.node) {
        this.#dialog.close();
        this.blame(error);
      } else Object.assign(this.#problem, { textContent: error.message, hidden: false, className: "notice error" });
    }
  }

  #drawn(description) {
    return { definition: { ...this.draft.definition, description }, layout: this.draft.layout };
  }

  async #saveNetwork(name, description) {
    return (await (await send(urls.networks, { name, ...this.#drawn(description) })).json()).page;
  }

  /** Returns the experiment's page, or null if the user would rather not overwrite it. */
  async #saveExperiment(name, description, seen) {
    // A stored version that is unchanged is bound as it is, so experiments can share it.
    const content = urls.stored && !this.changed
      ? { network: urls.stored, settings: { ...given.settings, ...this.#settings } }
      : { ...this.#drawn(description), settings: this.#settings };
    try {
      await send(urls.experiment.replace("NAME", name), { ...content, description, seen }, "PUT");
    } catch (error) {
      if (!error.outdated) throw error;
      return (await ask(error.outdated)) ? this.#saveExperiment(name, description, error.outdated.seen) : null;
    }
    return urls.experimentPage.replace("NAME", name);
  }

  /** Downloads what is on the screen. */
  async export() {
    const name = given.name || "network";
    const { stored } = byId("export").dataset;
    if (stored && !this.changed) return make("a", { href: stored, download: "" }).click();
    try {
      const response = await send(urls.export, { name, ...this.#drawn(given.description), as_experiment: given.isExperiment });
      make("a", { href: URL.createObjectURL(await response.blob()), download: `${name}.xml` }).click();
    } catch (error) {
      this.blame(error);
    }
  }
}

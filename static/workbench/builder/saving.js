// The dialog that saves a version of the network, and an experiment on top of it.
import { given } from "./catalogue.js";
import { byId, parameterField } from "./dom.js";
import { send, urls } from "./server.js";

/** Returns the function that opens the dialog. `blame` gets an error that names a node. */
export function setUpSaving(draft, blame) {
  const dialog = byId("saving");
  const form = dialog.querySelector("form");
  const problem = dialog.querySelector(".notice");
  const opened = draft.snapshot;
  let settings;
  let saved = false;

  async function saveNetwork(name, description) {
    const body = { name, definition: { ...draft.definition, description }, layout: draft.layout };
    return (await send(urls.networks, body)).json();
  }

  async function save(name, description) {
    if (!settings) return (await saveNetwork(name, description)).page;
    // A stored version that is unchanged is bound as it is, so experiments can share it.
    const reused = urls.stored && draft.snapshot === opened;
    const network = reused ? urls.stored : (await saveNetwork(name, description)).id;
    const body = { network, description, settings: reused ? { ...given.settings, ...settings } : settings };
    await send(urls.experiment.replace("NAME", name), body, "PUT");
    return urls.experimentPage.replace("NAME", name);
  }

  function bindingFields() {
    return Object.entries(draft.nodes).flatMap(([id, node]) =>
      draft.kind(id).parameters.map((each) => {
        const key = `${id}.${each.name}`;
        return parameterField(each, key, node[each.name] ?? each.default, (value) => (settings[key] = value));
      }),
    );
  }

  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      const page = await save(form.elements.name.value.trim(), form.elements.description.value);
      saved = true;
      location.assign(page + location.search);
    } catch (error) {
      if (error.node) {
        dialog.close();
        blame(error);
      } else Object.assign(problem, { textContent: error.message, hidden: false });
    }
  };
  const nameButton = () => {
    const taken = settings && given.taken.includes(form.elements.name.value.trim());
    form.querySelector("[type=submit]").textContent = taken ? "Replace the experiment" : "Save";
  };
  form.elements.name.oninput = nameButton;
  byId("cancel").onclick = () => dialog.close();
  addEventListener("beforeunload", (event) => saved || draft.snapshot === opened || event.preventDefault());

  return (asExperiment) => {
    settings = asExperiment ? {} : null;
    byId("saving-title").textContent = asExperiment ? "Save as an experiment" : "Save a version";
    byId("binding").hidden = !asExperiment;
    byId("bound").replaceChildren(...(asExperiment ? bindingFields() : []));
    problem.hidden = true;
    nameButton();
    dialog.showModal();
  };
}

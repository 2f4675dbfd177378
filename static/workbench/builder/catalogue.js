// What the server knows of methods and types. Sources and sinks are described like methods.
export const given = JSON.parse(document.getElementById("state").textContent);

export const SINK = "sink:";
const parents = new Map(given.types.map((type) => [type.name, type.parent]));

const ENDS = {
  ROOT: "The radiograph: the query, and each reference in turn.",
  CANDIDATES: "The references to compare with. An input for candidates takes them unless it is connected.",
  LABELS: "The references' classes. An input for labels takes them unless it is connected.",
  BOX: "The box drawn on the query, or the whole picture. An input for a box takes it unless it is connected.",
  FINDINGS: "The references' findings and outlines. Only a collection's own finding models read them.",
  boxes: "Tells where the query matches each neighbour.",
  distances: "Ranks the neighbours. Every network needs it.",
  posteriors: "Gives the classes' probabilities. Without it, the kernel-density classifier does.",
  strangeness: "Above 1, the query is unlike the collection.",
  doubt: "Above 1, the query is marked unfamiliar. Without it, the strangeness decides.",
  turns: "The cost of each way to turn the query. Those with a finite cost are tried.",
  policy: "How one of those turns is chosen. Without it, turn_policy decides.",
};

function end(key, name, group, inputs, output) {
  return [key, { key, name, group, inputs, output, parameters: [], description: ENDS[name] ?? "" }];
}

export const ends = new Map([
  ...Object.entries(given.sources).map(([name, type]) => end(name, name, "Sources", [], { type, gather: "one" })),
  ...Object.entries(given.sinks).map(([name, type]) =>
    end(SINK + name, name, "Sinks", [{ name: "input", type, gather: "one" }], null),
  ),
]);

export const methods = new Map(given.methods.map((method) => [method.name, method]));

/** A type and its ancestors, nearest first. */
export function lineage(type) {
  return type ? [type, ...lineage(parents.get(type))] : [];
}

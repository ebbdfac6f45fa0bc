// The curves of several models, and the objects that each fixed and broke, beside the baseline.
import { COLORS, drawChart } from "./charts.js";
import { data } from "./data.js";
import { byId, html, resetTabStop, whole } from "./dom.js";
import { FP, NONE, Outcomes } from "./outcomes.js";
import { cropOf, windowAround } from "./picture.js";
import { startPage, state, update, watch } from "./state.js";
import { openViewer, startViewer } from "./viewer.js";

const PAIRS_PER_PAGE = 12;
const colorOf = (model) => COLORS[model % COLORS.length];
const models = data.gallery?.models.map(withExamplesByObject);
let changes = []; // each has the `model`, and the index of its object `before` and `after`

// What a model made of each object: its match, or else a false positive near it, or else the miss.
function withExamplesByObject(model) {
  const outcomes = new Outcomes(model, null);
  const { detected, missed } = outcomes.select((example) => example.object !== NONE);
  const [near, matched] = [true, false].map((isNear) => detected.filter((each) => (each.outcome === FP) === isNear));
  return { outcomes, examples: new Map([...missed, ...near.reverse(), ...matched].map((each) => [each.object, each])) };
}

function showModelCurves() {
  byId("selected").textContent = data.labels[state.class] ?? "all classes, pooled";
  byId("all-classes").hidden = state.class === null;
  const lines = data.curves.flatMap((curves, model) => {
    const points = state.class === null ? curves.overall : curves.classes[state.class];
    return points ? { x: points[0], y: points[1], color: colorOf(model), isStepped: true } : [];
  });
  drawChart(byId("pr-chart"), { xName: "recall", yName: "precision", lines });
}

// The two sides of change i are the entries 2i and 2i + 1.
function sideAt(index) {
  const change = changes[index >> 1];
  const [model, object] = index % 2 ? [change.model + 1, change.after] : [0, change.before];
  const { outcomes, examples } = models[model];
  return { outcomes, example: examples.get(object), prefix: `${data.names[model]}: ` };
}

function addPairs() {
  const crops = byId("crops");
  const first = crops.children.length;
  changes.slice(first, first + PAIRS_PER_PAGE).forEach((change, at) => {
    const view = windowAround(models[0].outcomes, models[0].outcomes.ofMissed(change.before));
    const sides = [2 * (first + at), 2 * (first + at) + 1].map((index) => {
      const { outcomes, example, prefix } = sideAt(index);
      const crop = cropOf(outcomes, example, { view, prefix });
      crop.addEventListener("click", () => openViewer(sideAt, 2 * changes.length, index));
      return crop;
    });
    const [look, word] = change.isFixed ? ["better", "Fixed"] : ["worse", "Broken"];
    crops.append(html("div", { class: "pair" }, html("h3", { class: look }, word), ...sides));
  });
  resetTabStop(crops);
  byId("more-crops").hidden = crops.children.length >= changes.length;
}

function showChanges() {
  const { objects, labels } = models[0].outcomes;
  const passes = ({ model, before, isFixed }) =>
    objects.isVisible[before] &&
    model === (state.model ?? model) &&
    isFixed === (state.fixed ?? isFixed) &&
    (state.class === null || labels[objects.label[before]] === data.labels[state.class]);
  changes = data.changes.flatMap(({ before, after, isFixed }, model) =>
    Array.from(before, (_, at) => ({ model, before: before[at], after: after[at], isFixed: isFixed[at] })).filter(
      passes,
    ),
  );
  byId("example-count").textContent = `${whole(changes.length)} shown, of ${data.labels[state.class] ?? "all classes"}`;
  byId("crops").replaceChildren();
  addPairs();
}

startPage({ class: data.labels.length, model: data.names.length - 1, fixed: 2 }, () => {
  if (!data.curves.length) return;
  byId("models").append(
    ...data.names.map((name, model) => html("b", { style: `color:${colorOf(model)}` }, `━ ${name}`)),
  );
  byId("all-classes").addEventListener("click", () => update({ class: null }));
  watch(showModelCurves);
  if (!data.gallery) return;
  byId("more-crops").addEventListener("click", addPairs);
  startViewer();
  watch(showChanges);
});

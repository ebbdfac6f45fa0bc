// The crops that pass the filters, the worst first.
import { OTHERS, data, errorName, labelName } from "./data.js";
import { byId, html, resetTabStop, whole } from "./dom.js";
import { onAxis } from "./matrix.js";
import { FN, FP, MISSED, MIXED, OUTCOMES, TP, outcomesAt } from "./outcomes.js";
import { cropOf } from "./picture.js";
import { noFilters, state, thresholdInWords, update, watch } from "./state.js";
import { openViewer } from "./viewer.js";

const CROPS_PER_PAGE = 28;
let listed = [];

function isInRow(example, { field, code, image, object, detection }) {
  if (field === undefined)
    return (
      example.image === image &&
      example.object === (object ?? example.object) &&
      example.detection === (detection ?? example.detection)
    );
  const { owner, codes } = data.gallery.fields[field];
  return codes[owner === "image" ? example.image : example.object] === code;
}

// A wrong class is a false positive of the predicted class and a false negative of the true one.
function hasOutcome({ outcome, truth, predicted }, wanted) {
  if (outcome !== MIXED || wanted === MIXED) return outcome === wanted;
  return wanted !== TP && (state.class === null || state.class === (wanted === FP ? predicted : truth));
}

const isOnAxis = (label, wanted) => wanted === (wanted === OTHERS ? onAxis(label) : label);

// For each filter, how to name its value and how to test an example.
const FILTERS = {
  class: [labelName, ({ truth, predicted }, label) => truth === label || predicted === label],
  outcome: [(outcome) => OUTCOMES[outcome], hasOutcome],
  // The table of errors counts false positives, and only in its last row objects.
  error: [
    (error) => `error: ${errorName(error)}`,
    (each, error) => each.error === error && (each.outcome !== FN || error === MISSED),
  ],
  truth: [(label) => `truth: ${labelName(label)}`, ({ truth }, label) => isOnAxis(truth, label)],
  predicted: [(label) => `predicted: ${labelName(label)}`, ({ predicted }, label) => isOnAxis(predicted, label)],
  row: [(row) => data.gallery.rows[row].name, (example, row) => isInRow(example, data.gallery.rows[row])],
};

// False positives, the most confident first, take turns with missed objects. True positives follow, the lowest IoU first.
function worstFirst(outcomes, { detected, missed }) {
  const wrong = detected.filter((example) => example.outcome !== TP);
  const right = detected.filter((example) => example.outcome === TP);
  const { iou } = outcomes.detections;
  const errors = [];
  for (let at = 0; at < Math.max(wrong.length, missed.length); at++) {
    if (at < wrong.length) errors.push(wrong[at]);
    if (at < missed.length) errors.push(missed[at]);
  }
  return errors.concat(right.sort((a, b) => iou[a.detection] - iou[b.detection]));
}

function addCrops() {
  const [crops, outcomes] = [byId("crops"), outcomesAt(state.threshold)];
  const first = crops.children.length;
  listed.slice(first, first + CROPS_PER_PAGE).forEach((example, at) => {
    const crop = cropOf(outcomes, example);
    crop.addEventListener("click", () =>
      openViewer((index) => ({ outcomes, example: listed[index] }), listed.length, first + at),
    );
    crops.append(crop);
  });
  resetTabStop(crops);
  byId("more-crops").hidden = crops.children.length >= listed.length;
}

function chip(key) {
  const button = html("button", { type: "button", title: "Remove this filter" }, `${FILTERS[key][0](state[key])} ×`);
  button.addEventListener("click", () => update({ [key]: null }));
  return button;
}

function whyEmpty() {
  const { name, image } = data.gallery.rows[state.row] ?? {};
  if (image === undefined || data.gallery.images[image])
    return "No example in this report passes these filters at this threshold.";
  return `The report cannot show ${name}: its image file was skipped or did not fit.`;
}

function showGallery() {
  const outcomes = outcomesAt(state.threshold);
  const active = Object.keys(FILTERS).filter((key) => state[key] !== null);
  const tests = active.map((key) => [FILTERS[key][1], state[key]]);
  const passes = (example) => outcomes.isVisible(example) && tests.every(([test, value]) => test(example, value));
  listed = worstFirst(outcomes, outcomes.select(passes));
  byId("filters").replaceChildren(...active.map(chip));
  byId("clear-filters").hidden = !active.length;
  byId("example-count").textContent = `${whole(listed.length)} here ${thresholdInWords()}, the worst first`;
  byId("no-examples").hidden = listed.length > 0;
  byId("no-examples").textContent = whyEmpty();
  byId("crops").replaceChildren();
  addCrops();
}

export function startGallery() {
  byId("more-crops").addEventListener("click", addCrops);
  byId("clear-filters").addEventListener("click", () => update(noFilters()));
  watch(showGallery);
}

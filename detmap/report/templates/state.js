// The threshold and the filters, which are kept in the address. Each is a number, or null if it is not set.
import { data } from "./data.js";
import { addArrowKeys, all, byId, setCurrent } from "./dom.js";
import { firstFrom } from "./sweep.js";

/** @type {Record<string, number | null>} */
export const state = {};
const views = [];
let choices = {}; // how many values each filter has

export const noFilters = () => Object.fromEntries(Object.keys(choices).map((key) => [key, null]));

// Without a threshold in the state, each class has its own, as the user gave them.
export const thresholdInWords = () =>
  state.threshold === null ? "at each class's own threshold" : `at a score of ${state.threshold} or more`;

const parseState = (text) =>
  Object.fromEntries([...new URLSearchParams(text)].map(([key, value]) => [key, parseFloat(value)]));

// Call `show` now and after each change, or only after one of these `keys`.
export function watch(show, keys = Object.keys(state)) {
  let shownFor;
  const view = () => {
    const values = JSON.stringify(keys.map((key) => state[key]));
    if (values !== shownFor) show();
    shownFor = values;
  };
  views.push(view);
  view();
}

// Browsers limit how often the address may change, so a slider that is still moving leaves it alone.
export function update(changes, isMoving = false) {
  Object.assign(state, changes);
  const only = data.scores?.only;
  if (only && state.threshold !== null) state.threshold = only[firstFrom(only, state.threshold)] ?? state.threshold;
  if (!isMoving) writeAddress(); // first, since it makes the browser lay out whatever has changed
  for (const show of views) show();
}

export function writeAddress() {
  const isSet = ([key, value]) => value !== null && !(key === "threshold" && value === data.scores.start);
  const entries = Object.entries(state).filter(isSet);
  history.replaceState(null, "", `#${new URLSearchParams(entries.map(([key, value]) => [key, String(value)]))}`);
}

function readAddress() {
  const given = parseState(location.hash.slice(1));
  const valid = (key) =>
    Number.isInteger(given[key]) && given[key] >= 0 && given[key] < choices[key] ? given[key] : null;
  const threshold = !data.scores ? null : Number.isFinite(given.threshold) ? given.threshold : data.scores.start;
  update({ threshold, ...Object.fromEntries(Object.keys(choices).map((key) => [key, valid(key)])) }, true);
}

const filtersOf = (element) => (element.filters ??= parseState(element.dataset.filter));
const isChosen = (element) => Object.entries(filtersOf(element)).every(([key, value]) => state[key] === value);

function toggleFilters(element) {
  const filters = filtersOf(element);
  if (isChosen(element)) return update(Object.fromEntries(Object.keys(filters).map((key) => [key, null])));
  // A row that names one image or one label would seldom pass the other filters.
  update({ ...(data.gallery?.rows?.[filters.row]?.image === undefined ? {} : noFilters()), ...filters });
  if (!("class" in filters)) byId("examples").scrollIntoView(); // a class has its curves beside it
}

// Read the state from the address, start the views, and let each element with `data-filter` set its filters.
export function startPage(filters, startViews) {
  choices = filters;
  readAddress();
  addEventListener("hashchange", readAddress);
  startViews();
  all("tbody, #crops").forEach(addArrowKeys);
  watch(() => all("[data-filter]").forEach((element) => setCurrent(element, isChosen(element))));
  document.addEventListener("click", (/** @type {any} */ event) => {
    const element = event.target.closest("[data-filter]");
    if (element) toggleFilters(element);
  });
}

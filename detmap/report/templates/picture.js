// Draw marks over a clean image, in SVG. A view is the left, top, width and height to show, in the image's frame.
import { data, errorName } from "./data.js";
import { html, svg } from "./dom.js";
import { FN, FP, MIXED, NONE, OUTCOMES } from "./outcomes.js";

export const LOOKS = ["tp", "fp", "fn", "mixed"]; // the style of each outcome
const [LABEL_HEIGHT, LETTER_WIDTH, LEAST_WINDOW] = [15, 7, 64];
// Both round down, so that a value that misses a threshold never seems to reach it. An IoU comes in float32.
/** @type {Intl.NumberFormatOptions} */
const scoreDigits = { minimumSignificantDigits: 2, maximumSignificantDigits: 3, roundingMode: "floor" };
const scoreText = new Intl.NumberFormat("en", scoreDigits).format;
const iouText = (iou) => (Math.floor(100 * iou + 1e-5) / 100).toFixed(2);
const boxOf = (rows, at) => rows.box.subarray(4 * at, 4 * at + 4);

function boxesOf({ detections, objects }, { detection, object }) {
  return [detection !== NONE && boxOf(detections, detection), object !== NONE && boxOf(objects, object)].filter(
    Boolean,
  );
}

// A square view around an example: the one that page_images.py crops, or in a whole image, one that is moved inside it.
export function windowAround(outcomes, example) {
  const boxes = boxesOf(outcomes, example);
  const low = [0, 1].map((axis) => Math.min(...boxes.map((box) => box[axis])));
  const high = [0, 1].map((axis) => Math.max(...boxes.map((box) => box[axis] + box[axis + 2])));
  const side = Math.max(1.5 * (high[0] - low[0]), 1.5 * (high[1] - low[1]), LEAST_WINDOW);
  const { frame, isWhole } = data.gallery.images[example.image];
  const size = isWhole ? Math.min(side, Math.max(...frame, side / 1.5)) : side;
  const [left, top] = [0, 1].map((axis) => {
    const [start, room] = [(low[axis] + high[axis] - size) / 2, frame[axis] - size];
    if (!isWhole || low[axis] < 0 || high[axis] > frame[axis]) return start;
    return room < 0 ? room / 2 : Math.min(Math.max(start, 0), room);
  });
  return [left, top, size, size];
}

export function nameOf({ detections, labels }, { detection, outcome, truth, predicted }) {
  if (outcome === FN) return labels[truth];
  const classes = outcome === MIXED ? `${labels[truth]} → ${labels[predicted]}` : labels[predicted];
  return `${classes} ${scoreText(detections.score[detection])}`;
}

export function reasonOf({ detections, objects }, { detection, object, outcome, error }) {
  if (outcome === MIXED) return OUTCOMES[outcome];
  const isScoreLow = outcome === FN && objects.foundAt[object] > -Infinity;
  const cause = isScoreLow ? `score only ${scoreText(objects.foundAt[object])}` : errorName(error);
  const iou = outcome !== FN && object !== NONE && `${data.similarity} ${iouText(detections.iou[detection])}`;
  return [OUTCOMES[outcome], cause, iou].filter(Boolean).join(", ");
}

function outline(rows, at, look) {
  const [left, top, width, height] = boxOf(rows, at);
  const d = rows.path?.[at] ?? `M${left} ${top}h${width}v${height}h${-width}z`;
  return svg("g", { class: look }, svg("path", { class: "edge", d }), svg("path", { d }));
}

// A false positive shows the object near it only when it is the example in focus.
export function markOf(outcomes, example, isInFocus) {
  const { detection, object, outcome } = example;
  const mark = svg("g", { class: `mark ${LOOKS[outcome]}${isInFocus ? " focus" : ""}` });
  if (object !== NONE && (outcome !== FP || isInFocus))
    mark.append(outline(outcomes.objects, object, outcome === FN ? "own" : "object"));
  if (detection !== NONE) mark.append(outline(outcomes.detections, detection, "own"));
  return mark;
}

// Name the examples in a view, with `unit` of the frame to a pixel. A label that would cover an earlier one is left out.
export function labelsOf(outcomes, examples, view, unit) {
  const placed = [];
  return examples.flatMap((example) => {
    const [[left, top, width, height]] = boxesOf(outcomes, example);
    if (left > view[0] + view[2] || top > view[1] + view[3] || left + width < view[0] || top + height < view[1])
      return [];
    const text = nameOf(outcomes, example);
    const length = text.length * LETTER_WIDTH * unit;
    const x = Math.max(Math.min(left, view[0] + view[2] - length), view[0]);
    const y = Math.max(top - 4 * unit, view[1] + LABEL_HEIGHT * unit);
    if (placed.some((other) => Math.abs(other.y - y) < LABEL_HEIGHT * unit && other.x < x + length && x < other.end))
      return [];
    placed.push({ x, y, end: x + length });
    return svg(
      "text",
      { class: `label ${LOOKS[example.outcome]}`, transform: `translate(${x} ${y}) scale(${unit})` },
      text,
    );
  });
}

export function backdropOf(image) {
  const { frame, patches } = data.gallery.images[image];
  const elements = patches.map(([href, x, y, width, height]) =>
    svg("image", { href, x, y, width, height, preserveAspectRatio: "none" }),
  );
  return [svg("rect", { class: "frame", width: frame[0], height: frame[1] }), ...elements];
}

// A button with the crop of an example and its caption.
export function cropOf(outcomes, example, { view = windowAround(outcomes, example), prefix = "" } = {}) {
  const title = data.gallery.images[example.image].name;
  return html(
    "button",
    { type: "button", class: "crop", tabindex: -1, title },
    svg(
      "svg",
      { class: "picture", viewBox: view.join(" ") },
      ...backdropOf(example.image),
      markOf(outcomes, example, true),
    ),
    html("b", {}, prefix + nameOf(outcomes, example)),
    html("span", { class: `reason ${LOOKS[example.outcome]}` }, reasonOf(outcomes, example)),
    html("span", { class: "file" }, html("bdi", {}, title)),
  );
}

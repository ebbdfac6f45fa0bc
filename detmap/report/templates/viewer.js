// The dialog that shows an example in its whole image, with zoom.
import { data } from "./data.js";
import { all, byId, svg, whole } from "./dom.js";
import { TP } from "./outcomes.js";
import { LOOKS, backdropOf, labelsOf, markOf, nameOf, reasonOf, windowAround } from "./picture.js";

const [ZOOM_STEP, MOST_ZOOM] = [1.5, 100];
const [dialog, stage] = [byId("viewer"), byId("stage")];
const labelLayer = svg("g");
let shown; // `list` of pairs of outcomes and an example, the `index` of the one in focus, and the `examples` of its image
let camera; // the `x` and `y` in the middle of the stage, and the `zoom`, which is 1 for the whole image

const isOn = (look) => !document.body.classList.contains(`without-${look}`);
const frameInFocus = () => data.gallery.images[shown.examples[0].image].frame;
const unitAt = (zoom) => Math.max(frameInFocus()[0] / stage.clientWidth, frameInFocus()[1] / stage.clientHeight) / zoom;

function moveCamera(x, y, zoom) {
  const [width, height] = frameInFocus();
  camera =
    zoom <= 1
      ? { x: width / 2, y: height / 2, zoom: 1 }
      : { x: Math.min(Math.max(x, 0), width), y: Math.min(Math.max(y, 0), height), zoom };
  const unit = unitAt(camera.zoom);
  const [across, down] = [stage.clientWidth * unit, stage.clientHeight * unit];
  const view = [camera.x - across / 2, camera.y - down / 2, across, down];
  stage.setAttribute("viewBox", view.join(" "));
  const visible = shown.examples.filter((example) => isOn(LOOKS[example.outcome]));
  labelLayer.replaceChildren(...labelsOf(shown.outcomes, visible, view, unit));
}

// Zoom around a point, given in pixels from the middle of the stage.
function zoomBy(factor, right = 0, down = 0) {
  const zoom = Math.min(camera.zoom * factor, MOST_ZOOM);
  const shift = unitAt(camera.zoom) - unitAt(zoom);
  moveCamera(camera.x + right * shift, camera.y + down * shift, zoom);
}

function zoomToExample() {
  const [left, top, side] = windowAround(shown.outcomes, shown.examples[0]);
  moveCamera(
    left + side / 2,
    top + side / 2,
    Math.min((unitAt(1) * Math.min(stage.clientWidth, stage.clientHeight)) / side / 1.5, MOST_ZOOM),
  );
}

// `entryAt(index)` gives the outcomes and the example of each of `count` entries, and may give a `prefix` for its title.
export function openViewer(entryAt, count, index) {
  if (index < 0 || index >= count) return;
  const { outcomes, example, prefix = "" } = entryAt(index);
  const isOther = (each) =>
    each.image === example.image && (each.detection !== example.detection || each.object !== example.object);
  const { detected, missed } = outcomes.select(isOther);
  const others = [...missed, ...detected].sort((a, b) => Number(a.outcome === TP) - Number(b.outcome === TP));
  shown = { entryAt, count, index, outcomes, examples: [example, ...others] };
  const { name, isWhole } = data.gallery.images[example.image];
  byId("viewer-title").textContent = `${prefix}${nameOf(outcomes, example)}: ${reasonOf(outcomes, example)}`;
  byId("viewer-image").textContent =
    `${whole(index + 1)} of ${whole(count)}, in ${name}${isWhole ? "" : ". The report holds only crops of this image."}`;
  const marks = shown.examples.map((each) => markOf(outcomes, each, each === example)).reverse();
  stage.replaceChildren(...backdropOf(example.image), ...marks, labelLayer);
  if (!dialog.open) dialog.showModal();
  moveCamera(0, 0, 1);
}

function addPointerZoom() {
  const fromMiddle = (event) => {
    const { left, top, width, height } = stage.getBoundingClientRect();
    return [event.clientX - left - width / 2, event.clientY - top - height / 2];
  };
  const pointers = new Map();
  stage.addEventListener(
    "wheel",
    (event) => (event.preventDefault(), zoomBy(1.002 ** -event.deltaY, ...fromMiddle(event))),
  );
  stage.addEventListener("dblclick", (event) => zoomBy(2, ...fromMiddle(event)));
  stage.addEventListener(
    "pointerdown",
    (event) => (pointers.set(event.pointerId, event), stage.setPointerCapture(event.pointerId)),
  );
  stage.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
  stage.addEventListener("pointermove", (event) => {
    const before = pointers.get(event.pointerId);
    if (!before) return;
    pointers.set(event.pointerId, event);
    const other = [...pointers.values()].find((each) => each !== event);
    const [unit, gap] = [unitAt(camera.zoom), (finger) => Math.hypot(finger.x - other.x, finger.y - other.y) || 1];
    if (other) zoomBy(gap(event) / gap(before), ...fromMiddle(other));
    else moveCamera(camera.x - (event.x - before.x) * unit, camera.y - (event.y - before.y) * unit, camera.zoom);
  });
}

export function startViewer() {
  const step = (by) => openViewer(shown.entryAt, shown.count, shown.index + by);
  const actions = {
    ArrowLeft: () => step(-1),
    ArrowRight: () => step(1),
    "+": () => zoomBy(ZOOM_STEP),
    "=": () => zoomBy(ZOOM_STEP),
    "-": () => zoomBy(1 / ZOOM_STEP),
    0: () => moveCamera(0, 0, 1),
    z: zoomToExample,
    Escape: () => dialog.close(),
  };
  for (const button of all("[data-key]", dialog)) button.addEventListener("click", actions[button.dataset.key]);
  dialog.addEventListener(
    "keydown",
    (event) => event.ctrlKey || event.metaKey || event.altKey || actions[event.key]?.(),
  );
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  addEventListener("resize", () => dialog.open && zoomBy(1));
  addPointerZoom();
  for (const box of all("[data-look]")) {
    box.addEventListener("change", () => {
      document.body.classList.toggle(`without-${box.dataset.look}`, !box.checked);
      for (const twin of all(`[data-look=${box.dataset.look}]`)) twin.checked = box.checked;
      if (dialog.open) zoomBy(1);
    });
  }
}

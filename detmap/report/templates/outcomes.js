// The outcomes of one model's detections and objects at a score threshold. outcomes.py describes the columns.
import { BACKGROUND, data } from "./data.js";

export const OUTCOMES = ["true positive", "false positive", "false negative", "wrong class"];
export const [TP, FP, FN, MIXED] = OUTCOMES.keys();
export const NONE = -1;
export const MISSED = data.errors.length - 1; // the one type of error that counts objects

/**
 * An example is a detection, with the object that it matched or lies near, or else a missed object.
 * @typedef {{detection: number, object: number, image: number, outcome: number, error: number, truth: number, predicted: number}} Example
 */

// A threshold of null stands for the model's own, `byClass`.
export class Outcomes {
  constructor({ detections, objects, overlaps, labels, byClass }, threshold) {
    this.labels = labels;
    this.byClass = byClass;
    this.detections = detections;
    this.objects = objects;
    this.threshold = threshold;
    // As in the confusion matrix, each false positive in turn takes the best missed object of another class.
    this.mixUps = [];
    this.objectOf = new Map();
    this.mixedObjects = new Set();
    for (let at = 0; overlaps.score[at] >= (threshold ?? -Infinity); at++) {
      if (
        !this.keeps(overlaps.score[at], overlaps.predicted[at]) ||
        this.keeps(overlaps.foundAt[at], overlaps.truth[at])
      )
        continue;
      const [detection, object] = [overlaps.detection[at], overlaps.object[at]];
      if (this.objectOf.has(detection) || this.mixedObjects.has(object)) continue;
      this.objectOf.set(detection, object);
      this.mixedObjects.add(object);
      this.mixUps.push([overlaps.truth[at], overlaps.predicted[at]]);
    }
  }

  keeps(score, label) {
    return score >= (this.threshold ?? this.byClass[label]);
  }

  /** @returns {Example} */
  ofDetection(detection) {
    const { detections, objects } = this;
    const [error, mixed] = [detections.error[detection], this.objectOf.get(detection)];
    const outcome = error === data.errors.length ? TP : mixed === undefined ? FP : MIXED;
    const object = mixed ?? detections.object[detection];
    const truth = outcome === FP ? BACKGROUND : objects.label[object];
    return {
      detection,
      object,
      image: detections.image[detection],
      outcome,
      error,
      truth,
      predicted: detections.label[detection],
    };
  }

  /** @returns {Example} */
  ofMissed(object) {
    const { image, label, nearAt } = this.objects;
    const error = this.keeps(nearAt[object], label[object]) ? this.objects.error[object] : MISSED;
    return {
      detection: NONE,
      object,
      image: image[object],
      outcome: FN,
      error,
      truth: label[object],
      predicted: BACKGROUND,
    };
  }

  // The examples that pass a test: the detections by falling score, and the missed objects by falling size.
  /** @param {(example: Example) => boolean} passes */
  select(passes) {
    const [detected, missed] = [[], []];
    for (let at = 0; this.detections.score[at] >= (this.threshold ?? -Infinity); at++) {
      if (!this.keeps(this.detections.score[at], this.detections.label[at])) continue;
      const example = this.ofDetection(at);
      if (passes(example)) detected.push(example);
    }
    this.objects.foundAt.forEach((score, at) => {
      const example = !this.keeps(score, this.objects.label[at]) && !this.mixedObjects.has(at) && this.ofMissed(at);
      if (example && passes(example)) missed.push(example);
    });
    return { detected, missed };
  }

  isVisible({ detection, object }) {
    return detection === NONE ? this.objects.isVisible[object] : this.detections.isVisible[detection];
  }
}

let latestOutcomes;

export function outcomesAt(threshold) {
  if (latestOutcomes?.threshold !== threshold) latestOutcomes = new Outcomes(data.gallery, threshold);
  return latestOutcomes;
}

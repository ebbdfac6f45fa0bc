// The count of each type of error at the threshold. outcomes.py describes the tallies.
import { data } from "./data.js";
import { all, setText, whole } from "./dom.js";
import { state, watch } from "./state.js";
import { Tally } from "./sweep.js";
import { pooledSweep } from "./threshold.js";

export function startErrors() {
  const cells = all("#errors td.live");
  const atStart = cells.map((cell) => cell.textContent); // these stand for thresholds by class
  const [near, explained] = [
    data.errorScores.near.map((each) => new Tally(each)),
    new Tally(data.errorScores.explained),
  ];
  watch(() => {
    const counts = near.map((tally) => tally.from(state.threshold));
    counts.push(counts.reduce((rest, count) => rest - count, pooledSweep.wrong.from(state.threshold)));
    counts.push(pooledSweep.positives - explained.from(state.threshold));
    cells.forEach((cell, error) => setText(cell, state.threshold === null ? atStart[error] : whole(counts[error])));
  });
}

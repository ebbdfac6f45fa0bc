// What Python put into the page. page_data.py packs the arrays.
import { byId } from "./dom.js";

function unpacked(value) {
  if (value === null || typeof value !== "object" || typeof value[0] === "number") return value;
  if (!value.typed) {
    for (const key of Object.keys(value)) value[key] = unpacked(value[key]);
    return value;
  }
  const text = atob(value.base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new globalThis[value.typed](bytes.buffer);
}

export const data = unpacked(JSON.parse(byId("data").textContent));

// The two labels that follow the classes in a confusion matrix.
export const [BACKGROUND, OTHERS] = [data.labels.length, data.labels.length + 1];
export const labelName = (label) => data.labels[label] ?? (label === BACKGROUND ? "(background)" : "(other classes)");

// TIDE's name "both" is clear only in the table of errors, below the two types that it joins.
export const errorName = (error) =>
  data.errors[error] === "both" ? "classification and localization" : data.errors[error];

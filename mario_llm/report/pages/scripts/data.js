// The run, and which of its decisions is selected. Steps count from 1.

const run = JSON.parse(document.getElementById("data").textContent);
const callsById = new Map(run.calls.map((call) => [call.id, call]));
const selection = { number: 0, listeners: [] };

function sharedText(index) {
  return run.texts[index].map((line) => run.lines[line]).join("\n");
}

function stepAt(number) {
  return run.steps[number - 1];
}

// `source` lets a part of the page ignore a change that it made itself.
function select(wanted, source) {
  const number = Math.min(Math.max(Math.trunc(wanted) || 1, 1), run.steps.length);
  if (number === selection.number) return;
  selection.number = number;
  for (const listener of selection.listeners) listener(number, source);
}

function onSelect(listener) {
  selection.listeners.push(listener);
}

// Each mark is its class and its words.
function marksOf(number) {
  const step = stepAt(number);
  const marks = [];
  if (number > 1 && step.attempt !== stepAt(number - 1).attempt) marks.push(["attempt", `attempt ${step.attempt}`]);
  if ("rewoundTo" in step) marks.push(["rewind", "rewind"]);
  if (step.invalid && step.ending !== "invalid_replies") marks.push(["invalid", "invalid"]);
  if (step.ending) marks.push([step.ending, step.ending.replace("_", " ")]);
  for (const { kind } of step.aftermath ?? []) if (kind) marks.push(["learned", kind]);
  return marks;
}

function selectNextMark(direction) {
  let number = selection.number + direction;
  while (stepAt(number) && !marksOf(number).length) number += direction;
  select(number);
}

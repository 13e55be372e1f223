// The chart as a slider, and the buttons beneath it.

function setUpTimeline() {
  const timeline = byId("timeline");
  const count = run.steps.length;

  function selectUnder(event) {
    const { left, width } = timeline.getBoundingClientRect();
    select(Math.ceil(((event.clientX - left) / width) * count));
  }

  timeline.addEventListener("pointerdown", (event) => {
    timeline.setPointerCapture(event.pointerId);
    selectUnder(event);
  });
  timeline.addEventListener("pointermove", (event) => timeline.hasPointerCapture(event.pointerId) && selectUnder(event));
  byId("previous").addEventListener("click", () => select(selection.number - 1));
  byId("next").addEventListener("click", () => select(selection.number + 1));
  byId("previous-mark").addEventListener("click", () => selectNextMark(-1));
  byId("next-mark").addEventListener("click", () => selectNextMark(1));
  byId("number").addEventListener("change", ({ target }) => {
    select(target.valueAsNumber);
    target.value = selection.number;
  });

  byId("cursor").style.width = `${100 / count}%`;
  onSelect((number) => {
    byId("cursor").style.left = `${(100 * (number - 1)) / count}%`;
    byId("number").value = number;
    timeline.setAttribute("aria-valuenow", number);
  });
}

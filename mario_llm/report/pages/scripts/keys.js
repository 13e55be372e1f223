// The keyboard, and the #step=N in the address.

function keyAction({ key, shiftKey, target }) {
  const onList = target.closest("#list, #timeline");
  const direction = { ArrowLeft: -1, ArrowRight: 1, ...(onList && { ArrowUp: -1, ArrowDown: 1 }) }[key];
  if (direction) return () => (shiftKey ? selectNextMark(direction) : select(selection.number + direction));
  if (key === "Home") return () => select(1);
  if (key === "End") return () => select(run.steps.length);
  if (key === " " && run.video && !target.closest("button, summary")) return () => byId("play").click();
  return null;
}

function setUpKeys() {
  function onKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || event.target.closest("input, select")) return;
    const action = keyAction(event);
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }
  // Captured, or a focused video would also seek by itself.
  document.addEventListener("keydown", onKey, { capture: true });
}

function stepInAddress() {
  return Number(/^#step=(\d+)$/.exec(location.hash)?.[1]);
}

function setUpAddress() {
  // Browsers limit how often the address may change, so it waits for the selection to rest.
  let timer = 0;
  onSelect((number, source) => {
    clearTimeout(timer);
    if (source !== location) timer = setTimeout(() => history.replaceState(null, "", `#step=${number}`), 350);
  });
  addEventListener("hashchange", () => select(stepInAddress(), location));
  // Links to steps add nothing to the history, so Back still leads to the page before.
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#step=']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    select(Number(link.hash.slice("#step=".length)));
    // In one column, the list lies below the decision that it selects.
    if (byId("detail").getBoundingClientRect().top < 0) byId("detail").scrollIntoView();
  });
  select(stepInAddress(), location);
}

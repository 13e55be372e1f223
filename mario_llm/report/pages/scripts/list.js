// The list of decisions. Only the rows in sight exist.

const ROW_HEIGHT = 48;
const SPARE_ROWS = 4;

function listRow(number) {
  const step = stepAt(number);
  const marks = markChips(number);
  const row = stepLink(
    number,
    element("span.number", String(number)),
    element("span.action", step.action),
    element("span.reach", step.reach),
    element("span.remark", marks.length ? marks : (step.reason ?? step.hold).slice(0, 100)),
  );
  row.tabIndex = -1;
  row.style.top = `${(number - 1) * ROW_HEIGHT}px`;
  row.style.height = `${ROW_HEIGHT}px`;
  return row;
}

function setUpList() {
  const list = byId("list");
  const rows = new Map();

  // Rows that stay in sight are kept, so that a click on one survives a redraw.
  function draw() {
    const first = Math.max(1, Math.floor(list.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const last = Math.min(run.steps.length, Math.ceil((list.scrollTop + list.clientHeight) / ROW_HEIGHT) + SPARE_ROWS);
    for (const [number, row] of rows) {
      if (number < first || number > last) {
        row.remove();
        rows.delete(number);
      }
    }
    for (let number = last; number >= first; number--) {
      if (!rows.has(number)) rows.set(number, byId("rows").insertBefore(listRow(number), rows.get(number + 1) ?? null));
      rows.get(number).setAttribute("aria-current", number === selection.number);
    }
  }

  byId("rows").style.height = `${run.steps.length * ROW_HEIGHT}px`;
  list.addEventListener("scroll", draw, { passive: true });
  new ResizeObserver(draw).observe(list);
  onSelect((number) => {
    const lowest = (number + 1) * ROW_HEIGHT - list.clientHeight;
    list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), (number - 2) * ROW_HEIGHT);
    draw();
  });
}

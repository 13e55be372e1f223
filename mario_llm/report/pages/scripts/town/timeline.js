// The slider, over the hours, the nights, the amount of talk and the changes from outside.

function shareOfRun(minute) {
  return clamp((minute - town.start) / Math.max(town.last - town.start, 1), 0, 1);
}

// Round times whose labels have room in `width` pixels.
function timeLabels(width) {
  const least = ((town.last - town.start) * 56) / Math.max(width, 56);
  const step = [5, 15, 30, 60, 120, 180, 360, 720].find((minutes) => minutes >= least) ?? Math.ceil(least / DAY) * DAY;
  const labels = [];
  for (let minute = Math.ceil(town.start / step) * step; minute <= town.last; minute += step) {
    labels.push([minute, minute % DAY ? timeOfDay(minute) : dayOf(minute).replace(/^(...)\w* (\d+).*/, "$1 $2")]);
  }
  return labels;
}

function onTimeline(node, start, end) {
  node.style.left = `${100 * shareOfRun(start)}%`;
  if (end !== undefined) node.style.width = `${100 * (shareOfRun(end) - shareOfRun(start))}%`;
  return node;
}

function talkBars() {
  const most = [...talksByMinute.values()].reduce((most, talks) => Math.max(most, talks.length), 2);
  const bars = [...talksByMinute].map(
    ([minute, { length }]) => `M${minute} ${most}v${-length}h${town.tick}v${length}z`,
  );
  const viewBox = [town.start, 0, Math.max(town.last - town.start, 1), most].join(" ");
  return shape("svg", { viewBox, preserveAspectRatio: "none" }, shape("path", { d: bars.join("") }));
}

function editMark(edit) {
  const mark = button(`edit.${edit.kind}`, () => showEdit(edit), edit.thing ? "◆" : "▼");
  mark.title = mark.ariaLabel = `From outside, ${shortTime(edit.minute)}. ${edit.words}`;
  return onTimeline(mark, edit.minute);
}

function showEdit(edit) {
  seek(edit.minute);
  choose({ resident: edit.people[0], place: edit.thing?.place });
}

function drawTimeline() {
  const nights = town.allAsleep.flatMap(([minute, isNight], number) => {
    return isNight ? onTimeline(element("div.night"), minute, town.allAsleep[number + 1]?.[0] ?? town.last) : [];
  });
  const gatherings = town.news.flatMap(({ name, gathering }) => {
    if (!gathering) return [];
    return onTimeline(Object.assign(element("div.gathering"), { title: name }), gathering.start, gathering.end);
  });
  const hours = timeLabels(byId("marks").clientWidth).map(([minute, words]) =>
    onTimeline(element("span.hour", words), minute),
  );
  byId("marks").replaceChildren(...nights, talkBars(), ...gatherings, ...hours, ...town.edits.map(editMark));
}

function setUpTimeline() {
  const slider = Object.assign(byId("slider"), { min: town.start, max: town.last, step: town.tick });
  slider.oninput = () => seek(slider.valueAsNumber);
  new ResizeObserver(drawTimeline).observe(byId("timeline"));
  onChange(() => {
    slider.value = clock.minute;
    slider.ariaValueText = shortTime(clock.minute);
    byId("time").textContent = timeOfDay(clock.minute);
    byId("date").textContent = dayOf(clock.minute);
  });
}

// What has been said up to the slider's time, with the changes from outside in between.

const HAPPENINGS_A_PAGE = 20;
const allHappenings = [...town.edits, ...town.talks].sort((a, b) => a.minute - b.minute);
let transcriptPages = 1;

function happenings() {
  const { resident, place } = chosen;
  if (resident) return allHappenings.filter(({ people }) => people.includes(resident));
  return place ? allHappenings.filter((one) => (one.thing?.place ?? places[one.place]) === place) : allHappenings;
}

function talkView(talk) {
  const lines = until(talk.lines, clock.minute).map(({ minute, speaker, words }) => {
    const line = minute < clock.minute ? "p.line.past" : "p.line";
    return element(line, who(speaker, speaker.shortName), " ", element("span.words", text(words)));
  });
  const people = element("span", talk.people.map((resident) => resident.shortName).join(" and "));
  return element("div.row", element("p.facts", timeLink(talk.minute), people, placeLink(places[talk.place])), lines);
}

function editView(edit) {
  const facts = element("p.facts", timeLink(edit.minute), element(`span.chip.${edit.kind}`, "from outside"));
  return element("div.row", facts, element("p", edit.words));
}

function drawTranscript() {
  const past = until(happenings(), clock.minute);
  const shown = past.slice(-HAPPENINGS_A_PAGE * transcriptPages);
  const earlier = past.length - shown.length;
  const subject = chosen.resident ?? chosen.place;
  byId("transcript-title").textContent = subject ? `Transcript: ${subject.name}` : "Transcript";
  const rows = [
    earlier && button("more", showEarlier, `Show earlier (${earlier.toLocaleString("en")})`),
    ...shown.map((happening) => (happening.lines ? talkView(happening) : editView(happening))),
    !past.length && element("p.muted", "Nothing has been said by this time."),
  ];
  byId("transcript").replaceChildren(...rows.filter(Boolean));
}

function showEarlier() {
  const transcript = byId("transcript");
  const fromTheEnd = transcript.scrollHeight - transcript.scrollTop;
  transcriptPages += 1;
  drawTranscript();
  transcript.scrollTop = transcript.scrollHeight - fromTheEnd;
}

function setUpTranscript() {
  onChange(() => {
    transcriptPages = 1;
    drawTranscript();
    byId("transcript").scrollTop = byId("transcript").scrollHeight;
  });
}

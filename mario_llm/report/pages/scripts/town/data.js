// The town as it was at any minute. A track is a list of [minute, value] in the order of time.

const town = JSON.parse(byId("data").textContent);
const DAY = 1440;
const { residents, places } = town;

function text(number) {
  return town.texts[number].map((line) => town.lines[line]).join("\n");
}

function countUntil(list, minute, minuteOf = (entry) => entry[0]) {
  let [low, high] = [0, list.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (minuteOf(list[middle]) <= minute) low = middle + 1;
    else high = middle;
  }
  return low;
}

function until(list, minute) {
  return list.slice(
    0,
    countUntil(list, minute, (entry) => entry.minute),
  );
}

function valueAt(track, minute) {
  return track[countUntil(track, minute) - 1]?.[1];
}

function clamp(value, least, most) {
  return Math.max(Math.min(value, most), least);
}

function timeOfDay(minute) {
  return [(minute % DAY) / 60, minute % 60].map((part) => String(Math.floor(part)).padStart(2, "0")).join(":");
}

function dayOf(minute) {
  return town.days[Math.floor(minute / DAY)] ?? `Day ${Math.floor(minute / DAY) + 1}`;
}

function shortTime(minute) {
  return `${town.days[Math.floor(minute / DAY)]?.slice(0, 3) ?? dayOf(minute)} ${timeOfDay(minute)}`;
}

// With a `room`, or on a walk to the `place`.
function spotAt(resident, minute) {
  return spots[valueAt(resident.spot, minute)];
}

function doingAt(resident, minute) {
  const [activity, emoji] = valueAt(resident.doing, minute).map(text);
  return { activity, emoji };
}

function isListed(place, track, minute) {
  return valueAt(track, minute).some((number) => places[number] === place);
}

function thingAt(thing, minute) {
  const [state, user, mark] = valueAt(thing.track, minute) ?? [thing.first];
  return { state: text(state), user: residents[user], mark: mark === undefined ? "" : text(mark) };
}

function knowersAt(news, minute) {
  return new Set(until(news?.knowers ?? [], minute).map((knower) => knower.resident));
}

function talksAt(minute) {
  return talksByMinute.get(minute) ?? [];
}

const residentsByName = new Map(residents.map((resident) => [resident.name, resident]));
residents.forEach((resident, number) => {
  resident.number = number;
  resident.memories = resident.memories.map(([minute, id, kind, words, importance, wait, evidence, ...repeats]) => {
    return { minute, id, kind: text(kind), words, importance, ratedAt: minute + wait, evidence, repeats };
  });
});

const thingsByAddress = new Map();
for (const place of places) {
  for (const room of place.rooms) {
    room.things = room.things.map(([name, first, track]) => ({ name, first, track, room, place }));
    for (const thing of room.things) thingsByAddress.set([place.name, room.name, thing.name].join(": "), thing);
  }
}

const spots = town.spots.map(([number, way, space, roomOrStart, end, lead]) => {
  const spot = { place: places[number], way: town.ways[way], space };
  if (end !== undefined) return { ...spot, start: roomOrStart, end, lead };
  return { ...spot, room: spot.place.rooms.find((room) => room.name === text(roomOrStart)) };
});

for (const edit of town.edits) {
  edit.thing = thingsByAddress.get(edit.object);
  edit.people = edit.thing ? [] : [residentsByName.get(edit.resident)];
  edit.kind = edit.thing ? "set" : "whisper";
  edit.words = edit.thing ? `${edit.object} is set to “${edit.text}”` : `Whisper to ${edit.resident}: “${edit.text}”`;
}

const talksByMinute = new Map();
for (const talk of town.talks) {
  talk.people = talk.people.map((number) => residents[number]);
  talk.lines = talk.lines.map(([minute, speaker, words]) => ({ minute, speaker: residents[speaker], words }));
  talk.minute = talk.lines[0].minute;
  for (const minute of new Set(talk.lines.map((line) => line.minute))) {
    if (!talksByMinute.has(minute)) talksByMinute.set(minute, []);
    talksByMinute.get(minute).push({ talk, lines: talk.lines.filter((line) => line.minute === minute) });
  }
}

for (const { knowers, invented } of town.news) {
  // An interview may come after the last tick.
  for (const one of invented) Object.assign(one, { how: "invented", minute: Math.min(one.minute, town.last) });
  for (const entry of [...knowers, ...invented]) {
    const [resident, teller] = [entry.resident, entry.through].map((name) => residentsByName.get(name));
    Object.assign(entry, { resident, teller, words: entry.evidence ?? entry.text });
  }
}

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
function whereAt(resident, minute) {
  const [number, roomOrRoute, start, end] = valueAt(resident.where, minute);
  const place = places[number];
  if (end !== undefined) return { place, walk: { route: town.routes[roomOrRoute], start, end } };
  return { place, room: place.rooms.find((room) => room.name === text(roomOrRoute)) ?? place.rooms[0] };
}

function doingAt(resident, minute) {
  const [activity, emoji] = valueAt(resident.doing, minute).map(text);
  return { activity, emoji };
}

function isOpen({ opens, closes }, minute) {
  if (opens === null || closes === null || opens === closes) return true;
  return (minute - opens + DAY) % DAY < (closes - opens + DAY) % DAY;
}

function thingAt(thing, minute) {
  const [state, user, use] = valueAt(thing.track, minute) ?? [thing.first, null];
  // A stove that was set on fire stays marked while someone is at it.
  const isSet = until(thing.edits, minute).at(-1)?.text === text(state);
  if (isSet) return { state: text(state), user: residents[user], mark: "outside" };
  if (user !== null) return { state: text(use), user: residents[user], mark: "used" };
  return { state: text(state), mark: state === thing.first ? "" : "changed" };
}

function knowersAt(news, minute) {
  return new Set(until(news?.knowers ?? [], minute).map((knower) => knower.resident));
}

function talksAt(minute) {
  return talksByMinute.get(minute) ?? [];
}

const residentsByName = new Map(residents.map((resident) => [resident.name, resident]));
const firstNames = residents.map((resident) => resident.name.split(" ")[0]);
residents.forEach((resident, number) => {
  const first = firstNames[number];
  const isUnique = firstNames.indexOf(first) === firstNames.lastIndexOf(first);
  Object.assign(resident, { number, shortName: isUnique ? first : resident.name });
  resident.memories = resident.memories.map(([minute, id, kind, words, importance, ratedAt, evidence, repeats]) => {
    return { minute, id, kind: text(kind), words, importance, ratedAt, evidence, repeats };
  });
});

const thingsByAddress = new Map();
for (const place of places) {
  for (const room of place.rooms) {
    room.things = room.things.map(([name, first, track]) => ({ name, first, track, room, place, edits: [] }));
    for (const thing of room.things) thingsByAddress.set([place.name, room.name, thing.name].join(": "), thing);
  }
}

for (const edit of town.edits) {
  edit.thing = thingsByAddress.get(edit.object);
  edit.thing?.edits.push(edit);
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
  for (const entry of [...knowers, ...invented]) {
    Object.assign(entry, { resident: residents[entry.who], teller: residents[entry.through] });
  }
}

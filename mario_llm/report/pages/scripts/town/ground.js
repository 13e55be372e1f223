// Streets, places, rooms and objects.

const WHOLE_MAP = [0, 0, town.map.width, town.map.height];
// The scenario doesn't say what is outdoors, so the map guesses from the name of the first room.
const OUTDOORS = /\b(lawn|square|plaza|gardens?|plots|park|yard|fields?|meadow|\w*path|beach|woods|forest|street)$/i;
const GROVE = [
  [0.1, 0.12, 48],
  [0.25, 0.3, 34],
  [0.66, 0.08, 40],
  [0.14, 0.66, 36],
  [0.5, 0.55, 54],
  [0.78, 0.62, 30],
];

function within([left, top, across, down], [x, y, width, height], node) {
  const shares = { left: (x - left) / across, top: (y - top) / down, width: width / across, height: height / down };
  for (const [side, share] of Object.entries(shares)) node.style[side] = `${100 * share}%`;
  return node;
}

function streets() {
  const { width, height, street } = town.map;
  const paved = street * 0.56;
  const verge = (street - paved) / 2;
  const lanes = (axis) => new Set(places.flatMap(({ box }) => [box[axis] - street, box[axis] + box[axis + 2]]));
  const boxes = [
    ...[...lanes(0)].map((x) => [x + verge, verge, paved, height - 2 * verge]),
    ...[...lanes(1)].map((y) => [verge, y + verge, width - 2 * verge, paved]),
    ...places.map(({ door: [x, y] }) => [x - paved / 2, y - 1, paved, street / 2]),
  ];
  return boxes.map((box) => within(WHOLE_MAP, box, element("div.street")));
}

// On the lots of the last row that no place stands on.
function trees() {
  const [x, y, width, height] = places.at(-1).box;
  const { street } = town.map;
  const boxes = [];
  for (let left = x + width + street; left < town.map.width - street; left += width + street) {
    for (const [across, down, size] of GROVE) boxes.push([left + across * width, y + down * height, size, size]);
  }
  return boxes.map((box) => within(WHOLE_MAP, box, element("div.tree")));
}

function placeNode(place, homes) {
  const kind = homes.has(place) ? "home" : OUTDOORS.test(place.rooms[0].name) ? "open-air" : "venue";
  place.note = element("small");
  const sign = element("button.sign", element("span", place.name), place.note);
  sign.style.height = `${(100 * town.map.sign) / place.box[3]}%`;
  sign.tabIndex = -1;
  const rooms = place.rooms.map((room) => {
    for (const thing of room.things) thing.node = element("span.thing");
    const node = element(
      "div.room",
      element("span.room-name", room.name),
      room.things.map((thing) => thing.node),
    );
    return within(place.box, room.box, Object.assign(node, { title: `${place.name}: ${room.name}` }));
  });
  place.node = Object.assign(element(`div.place.${kind}`, sign, rooms), {
    title: `${place.name} ${place.hours}`.trim(),
  });
  place.node.onclick = () => choose({ place });
  return within(WHOLE_MAP, place.box, place.node);
}

function darkness(minute) {
  const hour = (minute % DAY) / 60;
  return clamp(Math.max((7 - hour) / 2, (hour - 18.5) / 2), 0, 1);
}

function drawThing(thing) {
  const { state, user, mark } = thingAt(thing, clock.minute);
  const title = `${thing.name}: ${state}${user ? ` (${user.name})` : ""}`;
  if (thing.drawn === mark + title) return;
  thing.drawn = mark + title;
  const textContent = mark ? `${thing.name}: ${shortened(state, 24)}` : thing.name;
  Object.assign(thing.node, { className: `thing ${mark}`, title, textContent });
}

function drawGround() {
  const { minute } = clock;
  const awake = residents.filter((resident) => !valueAt(resident.asleep, minute));
  const lit = new Set(awake.map((resident) => whereAt(resident, minute)).map(({ place, room }) => room && place));
  byId("viewport").style.setProperty("--dark", darkness(minute).toFixed(1));
  for (const place of places) {
    const isClosed = !isOpen(place, minute);
    const marks = { closed: isClosed, lit: lit.has(place), chosen: place === chosen.place };
    if (place.node.classList.contains("closed") !== isClosed) place.note.textContent = isClosed ? "closed" : "";
    for (const [name, isOn] of Object.entries(marks)) place.node.classList.toggle(name, isOn);
  }
  thingsByAddress.forEach(drawThing);
}

function setUpGround() {
  const homes = new Set(residents.map((resident) => places[resident.home]));
  byId("ground").append(...streets(), ...trees(), ...places.map((place) => placeNode(place, homes)));
  onChange(drawGround);
}

// Where each resident stands, in map units.

const LABELS_SHARE = 0.22;
const SETTLING = 0.35;
// `earlier` has the seats of the tick before.
const standing = { seats: new Map(), earlier: new Map(), parties: new Map() };

function takePlaces(minute) {
  const earlier = seatsAt(Math.max(minute - town.tick, town.start));
  Object.assign(standing, { seats: seatsAt(minute), earlier, parties: partiesAt(minute) });
}

// By resident in a room, a point and the width that is theirs. Two who talk stand side by side.
function seatsAt(minute) {
  const partners = new Map(talksAt(minute).flatMap(({ talk: { people } }) => people.map((one) => [one, people])));
  const rooms = new Map();
  for (const resident of [...partners.keys(), ...residents]) {
    const { room } = whereAt(resident, minute);
    if (room) rooms.set(room, (rooms.get(room) ?? new Set()).add(resident));
  }
  const seats = new Map();
  for (const [room, people] of rooms) {
    const [x, top, width, fullHeight] = room.box;
    const labels = people.size > 6 ? 0 : fullHeight * LABELS_SHARE;
    const height = fullHeight - labels;
    const rows = clamp(Math.round(Math.sqrt((people.size * height) / width) - 0.15), 1, people.size);
    const columns = Math.ceil(people.size / rows);
    [...people].forEach((resident, number) => {
      const [column, row] = [number % columns, Math.floor(number / columns)];
      const point = [x + (width * (column + 0.5)) / columns, top + labels + (height * (row + 0.5)) / rows];
      seats.set(resident, { point, space: Math.min(width / columns, height / rows) });
    });
  }
  return seats;
}

function between([x, y], [toX, toY], share) {
  return [x + (toX - x) * share, y + (toY - y) * share];
}

// By walker, their rank among all who set out from one door at one time, centred on 0, and the number of those.
function partiesAt(minute) {
  const parties = new Map();
  for (const resident of residents) {
    const { walk } = whereAt(resident, minute);
    const key = walk && [walk.route[0], walk.start].join();
    if (walk) parties.set(key, [...(parties.get(key) ?? []), resident]);
  }
  return new Map(
    [...parties.values()].flatMap((party) =>
      party.map((one, rank) => [one, [rank - (party.length - 1) / 2, party.length]]),
    ),
  );
}

// A party strings out, and everyone keeps to the right, so that walkers don't hide each other.
function onTheWay(resident, { route, start, end }) {
  const share = clamp((clock.minute + clock.phase * town.tick - start) / (end - start), 0, 1);
  const legs = route.slice(1).map(([x, y], number) => Math.hypot(x - route[number][0], y - route[number][1]));
  const length = legs.reduce((sum, leg) => sum + leg);
  const [rank, count] = standing.parties.get(resident);
  const gap = Math.min(resident.size / camera.zoom + 4, length / count);
  let left = share * length + rank * gap * 2 * Math.min(share, 1 - share);
  for (const [number, leg] of legs.entries()) {
    if (left < leg) {
      const [[x, y], [toX, toY]] = route.slice(number);
      const aside = Math.min(town.map.street / 4, left, leg - left) / leg;
      const [onX, onY] = between([x, y], [toX, toY], left / leg);
      return [onX - (toY - y) * aside, onY + (toX - x) * aside];
    }
    left -= leg;
  }
  return route.at(-1);
}

function pointNow(resident) {
  const { place, walk } = whereAt(resident, clock.minute);
  if (walk) return onTheWay(resident, walk);
  const from = standing.earlier.get(resident)?.point ?? place.door;
  return between(from, standing.seats.get(resident).point, Math.min(clock.phase / settlingShare(), 1));
}

function settlingShare() {
  return Math.min(SETTLING, 0.6 / secondsOfTick());
}

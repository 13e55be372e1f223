"""Turn x, which jumps at a change of area, into a distance that doesn't."""

from dataclasses import dataclass

from mario_llm.game.stages import START_X


@dataclass
class Odometer:
    area: int
    area_length: int | None
    """Where the first area ends. Ground beyond its exit, such as a warp zone, is no progress."""
    area_start_x: int = START_X
    earlier_areas: int = 0
    distance: int = 0
    best_distance: int = 0
    best_x: int = START_X
    idle_frames: int = 0
    """Frames under the player's control since the last new best."""

    def update(self, area: int, x: int, in_control: bool) -> None:
        if area != self.area:
            self.earlier_areas = self.area_length or self.distance
            self.area, self.area_start_x, self.area_length = area, x, None
            self.best_x, self.idle_frames = x, 0
        way = x - self.area_start_x
        self.distance = self.earlier_areas + min(way, self.area_length or way)
        if self.distance > self.best_distance:
            self.best_distance, self.best_x, self.idle_frames = self.distance, x, 0
        elif in_control:
            self.idle_frames += 1

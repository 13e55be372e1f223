"""Starting an emulator takes as long as 200 frames, so within one process the tests pass theirs on."""

from collections import defaultdict

from mario_llm.game.emulator import _LeanEnv

new_emulator = _LeanEnv
_IDLE = defaultdict(list)


class _Reusable(_LeanEnv):
    is_used = False

    def reset(self, **arguments):
        if self.is_used:
            self.load_state(self.start)
        else:
            super().reset(**arguments)
            self.start = self.dump_state()

    def close(self):
        self.is_used = True
        if self not in _IDLE[self.stage]:
            _IDLE[self.stage].append(self)


def reused_emulator(lost_levels, target):
    try:
        return _IDLE[lost_levels, target].pop()
    except IndexError:
        emulator = _Reusable(lost_levels=lost_levels, target=target)
        emulator.stage = lost_levels, target
        return emulator

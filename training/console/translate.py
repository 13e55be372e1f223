"""Translate the ROM's 6502 code into C, which runs some hundred times faster than the emulator.

Each subroutine becomes a function from registers to registers. The C holds the game's code, so it is
made on the spot and never committed.
"""

from collections.abc import Iterator

RESET, FRAME = 0x8000, 0x8082
_JUMP_ENGINE = 0x8E04  # jumps to entry A of the table of addresses that follows its call
_SOUND_ENGINE = 0xF2D1
_LONGEST_TABLE = 64

_GROUPS = {
    1: ("ora and eor adc sta lda cmp sbc", "- zp # abs (zp),y zp,x abs,y abs,x"),
    2: ("asl rol lsr ror stx ldx dec inc", "# zp a abs - zp,x - abs,x"),
    0: ("- bit - - sty ldy cpy cpx", "# zp - abs - zp,x - abs,x"),
}
_EFFECTS = {
    "ora": "NZ(r.a |= {v});",
    "and": "NZ(r.a &= {v});",
    "eor": "NZ(r.a ^= {v});",
    "adc": "ADD({v});",
    "sbc": "ADD({v} ^ 255);",
    "bit": "r.n = {v}; r.z = r.n & r.a;",
    "asl": "r.c = {v} >> 7; NZ({v} <<= 1);",
    "lsr": "r.c = {v} & 1; NZ({v} >>= 1);",
    "rol": "t = {v} << 1 | r.c; r.c = t >> 8; NZ({v} = t);",
    "ror": "t = {v} | r.c << 8; r.c = t & 1; NZ({v} = t >> 1);",
    "dec": "NZ(--{v});",
    "inc": "NZ(++{v});",
    **{f"ld{r}": f"NZ(r.{r} = {{v}});" for r in "axy"},
    **{f"st{r}": f"{{v}} = r.{r};" for r in "axy"},
    **{name: f"COMPARE(r.{r}, {{v}});" for name, r in (("cmp", "a"), ("cpx", "x"), ("cpy", "y"))},
}
_IMPLIED = {
    **dict.fromkeys((0x78, 0xD8, 0xEA, 0x9A), ""),
    0x18: "r.c = 0;",
    0x38: "r.c = 1;",
    0x48: "stack[depth++] = r.a;",
    0x68: "NZ(r.a = stack[--depth]);",
    0xAA: "NZ(r.x = r.a);",
    0xA8: "NZ(r.y = r.a);",
    0x8A: "NZ(r.a = r.x);",
    0x98: "NZ(r.a = r.y);",
    0xE8: "NZ(++r.x);",
    0xC8: "NZ(++r.y);",
    0xCA: "NZ(--r.x);",
    0x88: "NZ(--r.y);",
}
_BRANCHES = {0x10: "r.n < 128", 0x30: "r.n > 127", 0x90: "!r.c", 0xB0: "r.c", 0xD0: "r.z", 0xF0: "!r.z"}


def translate(memory: bytes) -> str:
    """`memory` is the processor's 64 kB, with the ROM in its upper half."""
    bodies: dict[int, str] = {}
    wanted = [RESET, FRAME]
    while wanted:
        if (entry := wanted.pop()) not in bodies:
            bodies[entry] = _subroutine(memory, entry, wanted)
    return "".join(
        [f"static Registers at{entry:X}(Registers r);\n" for entry in bodies]
        + [f"static Registers at{entry:X}(Registers r) {{\n{body}}}\n" for entry, body in bodies.items()]
    )


def _subroutine(memory: bytes, entry: int, calls: list[int]) -> str:
    lines: dict[int, str] = {}
    places = [entry]
    while places:
        if (at := places.pop()) not in lines:
            code, following = _instruction(memory, at, places, calls)
            if following:
                places.append(following)
            lines[at] = f"L{at:X}: {code} " + (f"goto L{following:X};\n" if following else "return r;\n")
    return f"unsigned t; goto L{entry:X};\n" + "".join(lines[at] for at in sorted(lines))


def _instruction(memory: bytes, at: int, places: list[int], calls: list[int]) -> tuple[str, int | None]:
    """Its C, and where the subroutine goes on. What is no code ends it: data follows sure branches."""
    if not RESET <= at < _SOUND_ENGINE:
        return "", None
    opcode, byte, word = memory[at], memory[at + 1], _word(memory, at + 1)
    if opcode in _IMPLIED:
        return _IMPLIED[opcode], at + 1
    if opcode in _BRANCHES:
        places.append(target := at + 2 + (byte ^ 128) - 128)
        return f"if ({_BRANCHES[opcode]}) goto L{target:X};", at + 2
    if opcode == 0x4C:
        return "", None if word == at else word
    if opcode == 0x20 and word == _JUMP_ENGINE:
        calls += (table := list(_table(memory, at + 3)))
        cases = "".join(f"case {n}: DISPATCH({to}); return at{to:X}(r); " for n, to in enumerate(table))
        return f"switch (r.a) {{ {cases}}}", None
    if opcode == 0x20:
        calls.append(word)
        return f"r = at{word:X}(r);", at + 3
    names, modes = _GROUPS.get(opcode & 3, ("- " * 8, "- " * 8))
    name, mode = names.split()[opcode >> 5], modes.split()[opcode >> 2 & 7]
    if "-" in (name, mode) or (mode == "#" and name not in _READERS):
        return "", None
    if name in ("ldx", "stx"):
        mode = mode.replace("x", "y")
    index = f" + r.{mode[-1]}" if "," in mode else ""
    if mode.startswith("abs") and 0x2000 <= word < 0x4020:
        port = f"{word}{index}"
        is_store = name.startswith("st")
        return f"put({port}, r.{name[2]});" if is_store else f"t = get({port}); {_effect(name, 't')}", at + 3
    value, length = {
        "#": (str(byte), 2),
        "a": ("r.a", 1),
        "zp": (f"memory[(u8)({byte}{index})]", 2),
        "abs": (f"memory[{word}{index}]", 3),
        "(zp)": (f"memory[(memory[{byte}] | memory[{byte + 1}] << 8) + r.y]", 2),
    }[mode.partition(",")[0]]
    return _effect(name, value), at + length


_READERS = {"ora", "and", "eor", "adc", "sbc", "lda", "ldx", "ldy", "cmp", "cpx", "cpy"}


def _effect(name: str, value: str) -> str:
    return _EFFECTS[name].format(v=value)


def _table(memory: bytes, start: int) -> Iterator[int]:
    """It ends where its own first target begins, or at what is no address of code."""
    end = start + 2 * _LONGEST_TABLE
    for at in range(start, end, 2):
        if at >= end or not RESET <= (target := _word(memory, at)) < _SOUND_ENGINE:
            return
        end = min(end, target) if target > at else end
        yield target


def _word(memory: bytes, at: int) -> int:
    return memory[at] | memory[at + 1] << 8

/* Runs the translated game: plays moves as the product's controller does, labels frames and draws them. */
#include <stdint.h>
#include <string.h>

typedef uint8_t u8;
typedef struct { u8 a, x, y, n, z, c, unused[2]; } Registers;

enum { RAM = 0x800, LEVEL_AT = 0x6000, LEVEL = 0x204, KEPT = 6, ROWS = 13, STRIPS = 128, MOST_THINGS = 32 };
enum { RIGHT = 0x80, B = 0x02, A = 0x01 };
enum { PLAYING, DIED, CLEARED, STUCK };
#include "kinds.h"

typedef struct { u8 names[0x800], palette[32]; } Video;
typedef struct {
    int32_t frame, best_x, idle, patience, sticky, held, latched;
    uint32_t chance;
    u8 level[LEVEL];     /* objects, enemies, then the area's type, the world and the stage */
    u8 past[KEPT][RAM];  /* the last few frames, the present one among them */
    Video video;
} Game;

static u8 memory[0x10100], patterns[0x2000], stack[256], depth, pad, pad_bits, status;
static uint16_t address;
static Video *video;
static Game title;

static u8 get(int port) {
    /* The flags alternate, so that the loops that wait for the picture end. */
    if (port == 0x2002) return status ^= 0xC0;
    if (port != 0x4016) return 0;
    u8 bit = pad_bits & 1;
    pad_bits >>= 1;
    return bit;
}

static void put(int port, u8 value) {
    if (port == 0x4016) pad_bits = pad;
    if (port == 0x2000) memory[0x2000] = value;
    if (port == 0x2006) address = (address << 8 | value) & 0x3FFF;
    if (port != 0x2007) return;
    if (address >= 0x3F00) video->palette[address & (address & 3 ? 31 : 15)] = value & 63;
    else video->names[address & 0x7FF] = value;
    address += memory[0x2000] & 4 ? 32 : 1;
}

#define NZ(value) r.n = r.z = (value)
#define ADD(value) t = r.a + (value) + r.c; r.c = t >> 8; NZ(r.a = t)
#define COMPARE(with, value) t = (value); r.c = with >= t; NZ(with - t)
#define DISPATCH(to) r.y = 2 * r.a + 2; r.c = 0; memory[6] = to & 255; NZ(r.a = memory[7] = to >> 8)
#include "game.h"

static u8 *ram_of(Game *game, int age) { return game->past[(game->frame + KEPT - age) % KEPT]; }
static int mario_x(const u8 *ram) { return (int16_t)(ram[0x6D] << 8 | ram[0x86]); }

static void enter(Game *game) {
    memcpy(memory, ram_of(game, 0), RAM);
    memcpy(memory + LEVEL_AT, game->level, LEVEL);
    video = &game->video;
}

/* The emulator stops each frame just after the pad was read, so a press acts one frame later. */
static void run_frame(Game *game, int buttons) {
    pad = game->latched;
    at8082((Registers){0});
    game->held = game->latched = buttons;
    game->frame++;
    memcpy(ram_of(game, 0), memory, RAM);
}

int game_size(void) { return sizeof(Game); }

void power_on(const u8 *program, const u8 *graphics) {
    memcpy(memory + 0x8000, program, 0x8000);
    memcpy(patterns, graphics, sizeof patterns);
    memory[LEVEL_AT + 2] = 0xFD, memory[LEVEL_AT + 0x100] = 0xFF;  /* an empty level behind the title */
    video = &title.video;
    at8000((Registers){0});
    while (title.frame < 40) run_frame(&title, 0);
}

void begin(Game *game, const u8 *level, uint32_t seed, int sticky, int patience) {
    *game = title;
    memcpy(game->level, level, LEVEL);
    enter(game);
    memory[0x750] = level[0x200] << 5, memory[0x75F] = level[0x201], memory[0x75C] = level[0x202];
    memory[0x760] = level[0x202], memory[0x757] = 1, memory[0x770] = 1, memory[0x772] = 0, memory[0x0E] = 0;
    memory[0x09] = seed, memory[0x7A7] = seed >> 8 | 1, memory[0x7A8] = seed >> 16;
    for (int frames = 0; frames < 600 && (memory[0x0E] != 8 || memory[0x772] != 3); frames++) {
        memory[0x7A0] = 0;
        run_frame(game, 0);
    }
    for (int frames = KEPT + seed % 16; frames; frames--) run_frame(game, 0);
    game->chance = seed, game->sticky = sticky, game->patience = patience, game->best_x = mario_x(memory);
}

static int press(Game *game, int buttons) {
    game->chance = game->chance * 1664525 + 1013904223;
    int releases_jump = game->held & A && !(buttons & A);
    run_frame(game, (int)(game->chance >> 24) < game->sticky && !releases_jump ? game->held : buttons);
    int routine = memory[0x0E], x = mario_x(memory);
    if (x > game->best_x) game->best_x = x, game->idle = 0;
    else game->idle += routine == 8;
    if (routine == 11 || routine == 6 || memory[0xB5] > 1) return DIED;
    if (routine == 2 || routine == 4 || routine == 5 || memory[0x770] == 2) return CLEARED;
    return game->idle >= game->patience ? STUCK : PLAYING;
}

#define PRESS(buttons) do { int ending = press(game, buttons); if (ending) return ending; } while (0)

/* As mario_llm/game/episode.py. */
static int move(Game *game, int buttons, int hold) {
    if (!(buttons & A)) {
        while (hold--) PRESS(buttons);
        return PLAYING;
    }
    int from_spring = memory[0x70E], left_ground = 0;
    if (game->held & A && !from_spring) PRESS(buttons ^ A);
    while (memory[0x70E] == 1) PRESS(buttons ^ A);
    for (int frame = 1; frame <= 150; frame++) {
        PRESS(frame <= hold || memory[0x70E] ? buttons : buttons ^ A);
        int in_air = !memory[0x704] && memory[0x1D];
        if (memory[0x70E] && (left_ground || !from_spring)) break;
        if (!in_air && (left_ground || (frame >= hold && !from_spring))) break;
        left_ground |= in_air;
    }
    return PLAYING;
}

/* Each result is the ending, the frames taken, the new ground, and the way gone right and up. */
void play(Game *games, int count, const int32_t (*moves)[2], int32_t (*results)[5]) {
    for (Game *game = games; game < games + count; game++, moves++, results++) {
        enter(game);
        int frame = game->frame, best = game->best_x, x = mario_x(memory), y = memory[0xB5] << 8 | memory[0xCE];
        int32_t *result = *results;
        result[0] = move(game, (*moves)[0], (*moves)[1]);
        result[1] = game->frame - frame, result[2] = game->best_x - best;
        result[3] = mario_x(memory) - x, result[4] = y - (memory[0xB5] << 8 | memory[0xCE]);
    }
}

static int tile_kind(u8 tile) {
    if ((tile >= 0x10 && tile <= 0x15) || (tile >= 0x1C && tile <= 0x21) || tile == 0x6B || tile == 0x6C) return PIPE;
    if (tile >= 0x64 && tile <= 0x66) return CANNON;
    if (tile == 0x24 || tile == 0x25) return FLAG;
    if (tile == 0xC5) return AXE;
    int is_hidden = tile == 0x5F || tile == 0x60, is_coin = tile == 0xC2 || tile == 0xC3, is_vine = tile == 0x26;
    return !tile || is_hidden || is_coin || is_vine ? AIR : BLOCK;
}

static int enemy_kind(const u8 *ram, int slot) {
    int id = ram[0x16 + slot], state = ram[0x1E + slot], is_flat = (state & 0x1F) >= 2 || state & 0x80;
    if (state & 0x20 && id < 0x1B) return 0;  /* defeated */
    switch (id) {
    case 0x00: case 0x01: return is_flat ? SHELL : KOOPA;
    case 0x03: return is_flat ? SHELL : RED_KOOPA;
    case 0x02: return is_flat ? SHELL : BEETLE;
    case 0x05: return HAMMER_BRO;
    case 0x06: return is_flat ? 0 : GOOMBA;
    case 0x07: return BLOOPER;
    case 0x08: case 0x33: return state & 0x20 ? 0 : BULLET;
    case 0x0A: case 0x0B: case 0x14: return FISH;
    case 0x0C: return LAVA_BUBBLE;
    case 0x0D: return ram[0xCF + slot] + 4 < ram[0x434 + slot] ? PLANT : 0;
    case 0x09: case 0x0E: case 0x10: return PARATROOPA;
    case 0x0F: return RED_PARATROOPA;
    case 0x11: return LAKITU;
    case 0x12: return SPINY;
    case 0x15: return FLAME;
    case 0x2D: return BOWSER;
    case 0x32: return SPRING;
    }
    return 0;
}

static int has_lift(const u8 *ram, int x, int y) {
    for (const u8 *sprite = ram + 0x200; sprite < ram + 0x300; sprite += 4)
        if (sprite[1] == 0x5B && sprite[0] == y && sprite[3] == x) return 1;
    return x < 0 || x > 247;  /* it may go on beyond the screen */
}

#define PLACE(page, pixel) (int16_t)((ram[page] << 8 | ram[pixel]) - left)
#define HEIGHT(page, pixel) ((ram[page] << 8 | ram[pixel]) - 256)
#define THING(kind, at_x, at_y) do { int x_ = at_x, y_ = at_y; \
    if (kind && count < MOST_THINGS && x_ >= 4 && x_ < 252 && y_ >= 8 && y_ < 236) \
        things[count][0] = kind, things[count][1] = x_, things[count++][2] = y_; } while (0)

static void label(const u8 *ram, u8 tiles[ROWS][STRIPS], float things[MOST_THINGS][3]) {
    int left = ram[0x71A] << 8 | ram[0x71C], count = 0;
    memset(things, 0, MOST_THINGS * sizeof *things);
    for (int strip = 0, next; strip < STRIPS; strip = next) {
        int column = (left + 2 * strip) >> 4;
        next = (16 * column + 17 - left) / 2;
        for (int row = 0; row < ROWS; row++) {
            int kind = tile_kind(ram[0x500 + (column >> 4 & 1) * 0xD0 + 16 * row + (column & 15)]);
            memset(tiles[row] + strip, kind, (next < STRIPS ? next : STRIPS) - strip);
        }
    }
    if (ram[0x200 + ram[0x6E4] + 24] < 240 || ram[0x200 + ram[0x6E4] + 16] < 240)  /* he blinks when hurt */
        THING((ram[0x754] ? MARIO : BIG_MARIO), PLACE(0x6D, 0x86) + 8, HEIGHT(0xB5, 0xCE) + 24);
    for (int slot = 0; slot < 6; slot++) {
        int kind = ram[0x0F + slot] && ram[0x0F + slot] < 128 ? enemy_kind(ram, slot) : 0;
        int across = kind == FLAME ? 12 : kind == BOWSER ? (ram[0x46 + slot] == 1 ? 0 : 16) : 8;
        int down = kind == FLAME ? 4 : kind == PLANT ? 6 : 16;
        THING(kind, PLACE(0x6E + slot, 0x87 + slot) + across, HEIGHT(0xB6 + slot, 0xCF + slot) + down);
    }
    for (int slot = 0; slot < 9; slot++)
        if (ram[0x2A + slot] & 0x80)
            THING(HAMMER, PLACE(0x7A + slot, 0x93 + slot) + 8, HEIGHT(0xC2 + slot, 0xDB + slot) + 8);
    for (int offset = 0; offset < 256; offset += 4) {
        int y = ram[0x200 + offset], tile = ram[0x201 + offset], x = ram[0x203 + offset], row = (y - 24) >> 4;
        if (y >= 240) continue;
        if ((tile | 1) == 0x65 && offset != ram[0x6F1] && offset != ram[0x6F2]) THING(FIREBAR, x + 4, y + 4);
        if (tile != 0x5B) continue;
        if (!has_lift(ram, x - 8, y)) THING(LIFT_START, x + 4, y + 4);
        if (!has_lift(ram, x + 8, y)) THING(LIFT_END, x + 4, y + 4);
        for (int strip = x / 2; row >= 0 && row < ROWS && strip < x / 2 + 4 && strip < STRIPS; strip++)
            tiles[row][strip] = LIFT;
    }
}

/* The labels of the frame of this age. The emulator's screen is one frame older than its RAM. */
void look(Game *games, int count, int age, u8 (*tiles)[ROWS][STRIPS], float (*things)[MOST_THINGS][3]) {
    for (int n = 0; n < count; n++) label(ram_of(games + n, age), tiles[n], things[n]);
}

/* What the prompt tells: the speed in sixteenths and the footing. Then the furthest x, which it doesn't. */
void feel(Game *games, int count, int32_t (*bodies)[3]) {
    for (int n = 0; n < count; n++) {
        const u8 *ram = ram_of(games + n, 0);
        bodies[n][0] = (int8_t)ram[0x57], bodies[n][1] = ram[0x704] ? 2 : ram[0x1D] != 0;
        bodies[n][2] = games[n].best_x;
    }
}

static int dot(int tile, int x, int y) {
    return (patterns[16 * tile + y] >> (7 - x) & 1) | (patterns[16 * tile + y + 8] >> (7 - x) & 1) << 1;
}

/* The screen, as numbers of the console's 64 colours. */
void draw(Game *game, u8 screen[240][256]) {
    const u8 *ram = ram_of(game, 1), *palette = game->video.palette;
    for (int y = 0; y < 240; y++) {
        u8 scenery[256], taken[256] = {0};
        int scroll = y < 32 ? 0 : (ram[0x71A] & 1) << 8 | ram[0x71C];
        for (int x = 0; x < 256; x++) {
            int at = (x + scroll) & 511, column = at >> 3 & 31;
            const u8 *names = game->video.names + (at >> 8) * 0x400;
            int set = names[0x3C0 + y / 32 * 8 + column / 4] >> ((y >> 2 & 4) | (column & 2)) & 3;
            scenery[x] = dot(256 + names[y / 8 * 32 + column], at & 7, y & 7);
            screen[y][x] = palette[scenery[x] ? 4 * set + scenery[x] : 0];
        }
        int shown = 0;
        for (const u8 *sprite = ram + 0x200; sprite < ram + 0x300 && shown < 8; sprite += 4) {
            int row = y - 1 - sprite[0], flags = sprite[2];
            if (row < 0 || row > 7) continue;
            shown++;
            for (int n = 0, x = sprite[3]; n < 8 && x < 256; n++, x++) {
                int colour = dot(sprite[1], flags & 0x40 ? 7 - n : n, flags & 0x80 ? 7 - row : row);
                if (!colour || taken[x]++) continue;
                if (!(flags & 0x20 && scenery[x])) screen[y][x] = palette[16 + 4 * (flags & 3) + colour];
            }
        }
    }
}

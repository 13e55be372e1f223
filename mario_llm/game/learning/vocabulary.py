"""Words that mean the same in this game, which a general sentence embedder doesn't know."""

SYNONYMS = (
    ("pit", "pits", "hole", "holes", "gap", "gaps", "chasm", "abyss", "cliff", "穴", "落とし穴", "谷", "崖"),
    (
        *("enemy", "enemies", "monster", "foe", "goomba", "goombas", "koopa", "koopas", "turtle"),
        *("敵", "クリボー", "ノコノコ", "カメ"),
    ),
    ("pipe", "pipes", "tube", "土管", "パイプ"),
    ("stairs", "staircase", "steps", "階段"),
    ("plant", "piranha", "パックンフラワー", "パックン"),
    ("flag", "flagpole", "pole", "旗", "ポール"),
    ("spring", "springboard", "trampoline", "ジャンプ台", "バネ"),
    ("platform", "lift", "足場", "リフト"),
)

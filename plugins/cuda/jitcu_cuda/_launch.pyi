address: int  # of the jitcu_launcher in launch.c
tile_address: int
MAX_DEVICES: int
NOT_READY: int
NOT_A_TILE_SHAPE: int
BROKEN_RULE: int
WIDE_TILE_GRID: int

def broken_rule() -> tuple[int, int]: ...

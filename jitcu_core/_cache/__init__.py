"""Stores finished builds on disk, tells whether one is still valid, and evicts old ones."""

from jitcu_core._cache.entry import Entry
from jitcu_core._cache.eviction import account_for, folder_size, list_slots, prune, usage
from jitcu_core._cache.manifest import (
    FILE,
    PROGRAM,
    SHARED_OBJECT,
    Inputs,
    Snapshot,
    settled_stamp,
    start_of_build,
)
from jitcu_core._cache.parts import CachedParts
from jitcu_core._cache.record import Export, Record, TableIndex
from jitcu_core._cache.store import (
    Slot,
    cache_root,
    discard,
    file_label,
    last_used,
    recent_slots,
    remove_leftovers,
    scratch_folder,
    writable_root,
)

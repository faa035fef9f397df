"""Files, locks, logging, settings and facts about the machine, which know nothing of builds."""

from jitcu_core._system.binaries import demangle, read_needs
from jitcu_core._system.code_version import Code, CodeVersion, package_path
from jitcu_core._system.files import (
    INCLUDE_DIR,
    PACKAGE_DIR,
    digest_of,
    file_digest,
    link_or_copy,
    list_folder,
    pack_paths,
    real_path,
    stamp_files,
    unique_id,
    write_atomically,
)
from jitcu_core._system.forks import ForkSafeLock, close_private, keep_private, lazy, no_fork
from jitcu_core._system.locks import file_lock
from jitcu_core._system.logs import Reporter, log, on_terminal, progress_bar
from jitcu_core._system.machine import host_features
from jitcu_core._system.programs import (
    find_folders,
    find_programs,
    newest_first,
    package_folders,
    program_identity,
)
from jitcu_core._system.settings import (
    MAX_NAME_BYTES,
    MAX_PARAMETERS,
    MAX_SOURCE_BYTES,
    build_timeout_s,
    is_enabled,
    max_cache_bytes,
    max_jobs,
    parse_size,
)

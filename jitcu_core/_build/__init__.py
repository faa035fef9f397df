"""Runs one build after a cache miss, and explains it if it fails."""

from jitcu_core._build.build_errors import FULL_DISK_FIX
from jitcu_core._build.build_errors import build_error
from jitcu_core._build.builder import Build
from jitcu_core._build.builder import Builder
from jitcu_core._build.translation import translate

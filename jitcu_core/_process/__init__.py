"""Runs compilers as child processes, within the job limit, and stops them when a load ends."""

from jitcu_core._process.cxx_driver import (
    DRIVER_ENVIRONMENT,
    driver_link_step,
    inspect_driver,
    run_probe,
)
from jitcu_core._process.interrupts import watch_for_ctrl_c
from jitcu_core._process.runner import AbandonedError, abandon, check_abandoned, run_steps, ticking
from jitcu_core._process.schedule import Outcome

// What translated PTX calls. Part of prelude.h, but cut from a build that never names jitcu_ptx.
#pragma once

namespace jitcu_ptx {}

"""Every PTX instruction that runs on the CPU. `Form` explains the notation."""

import itertools
from collections.abc import Iterator

from jitcu_cpu.emulator.ptx.arithmetic import ARITHMETIC
from jitcu_cpu.emulator.ptx.forms import Form

_EVICTIONS = "|".join(f"L1::evict_{when}" for when in ("normal", "unchanged", "first", "last"))
_HINTS = f"{_EVICTIONS}|L1::no_allocate? L2::cache_hint? L2::64B|L2::128B|L2::256B?"
_DATA = "count=v2|v4? T=SCALARS|b8|u8|s8"
_SPACE = "space=global|SHARED?"
_ORDER = "relaxed|acquire|release|acq_rel? SCOPES?"
_LOADED, _STORED = "T+*count = [space] b64?", "[space] T+*count b64?"


def _atomics() -> Iterator[Form]:
    operations = {
        "add T=WORDS|FLOATS": "Add",
        "add noftz T=HALVES": "Add",
        "inc T=u32": "Inc",
        "dec T=u32": "Dec",
        "min T=WORDS": "Min",
        "max T=WORDS": "Max",
        "and T=b32|b64": "And",
        "or T=b32|b64": "Or",
        "xor T=b32|b64": "Xor",
        "exch T=b32|b64": "Exch",
    }
    for words, name in operations.items():
        syntax = f"{words} {_ORDER} {_SPACE} L2::cache_hint?"
        function = "atomic_add_" if name == "Add" else f"::atomic{name}"
        code = f"(Ordered_<{{how}}>(), {function}(at_<{{T}}>({{0}}), {{1}}))"
        yield Form(f"atom {syntax}", "T = [space] T b64?", code)
        if name != "Exch":
            yield Form(f"red {syntax}", "[space] T b64?", code)
    code = "(Ordered_<{how}>(), ::atomicCAS(at_<{T}>({0}), {1}, {2}))"
    yield Form(f"atom cas T=BITS {_ORDER} {_SPACE}", "T = [space] T T", code)


_COPY = "cp async ca|cg SHARED global L2::cache_hint? L2::64B|L2::128B|L2::256B?"
_MEMORY = [
    Form(
        f"ld weak? space=global|const|SHARED? ca|cs|lu? nc? {_HINTS} {_DATA}",
        _LOADED,
        "load_<{T}, {count}>({0})",
    ),
    Form(
        f"ld weak? {_SPACE} cg|cv nc? {_HINTS} {_DATA}", _LOADED, "load_fresh_<{T}, {count}>({0})"
    ),
    Form(f"ld volatile {_SPACE} {_HINTS} {_DATA}", _LOADED, "load_volatile_<{T}, {count}>({0})"),
    Form(
        f"ld relaxed|acquire SCOPES {_SPACE} {_HINTS} {_DATA}",
        _LOADED,
        "load_atomic_<{T}, {count}, {how}>({0})",
    ),
    Form(f"ldu space=global? {_DATA}", _LOADED, "load_<{T}, {count}>({0})"),
    Form(f"st weak? {_SPACE} wb|cg|cs|wt? {_HINTS} {_DATA}", _STORED, "store_({0}, {1})"),
    Form(f"st volatile {_SPACE} {_DATA}", _STORED, "store_volatile_({0}, {1})"),
    Form(
        f"st relaxed|release SCOPES {_SPACE} {_HINTS} {_DATA}",
        _STORED,
        "store_atomic_<{how}>({0}, {1})",
    ),
    *_atomics(),
    Form("membar cta|gl|sys", "", "fence_<{how}>()"),
    Form("fence sc|acq_rel|acquire|release? SCOPES", "", "fence_<{how}>()"),
    Form("cvta to? global|const u64", "u64 = u64", "{0}"),
    Form("cvta SHARED u64", "u64 = u64", "u64_(::__cvta_shared_to_generic({0}))"),
    Form("cvta to SHARED u64", "u64 = u64", "::__cvta_generic_to_shared((void*){0})"),
    Form("isspacep SHARED", "pred = u64", "::__isShared((void*){0})"),
    Form("isspacep global", "pred = u64", "::__isGlobal((void*){0})"),
    Form("isspacep local", "pred = u64", "::__isLocal((void*){0})"),
    Form("prefetch space=global? L1|L2|L2::evict_last|L2::evict_normal", "[space]", "{0}"),
    Form("applypriority space=global? L2::evict_normal", "[space] u32", "{0}"),
    Form("prefetchu L1", "[generic]", "{0}"),
    Form(
        "createpolicy fractional L2::evict_last|L2::evict_normal|L2::evict_first|"
        "L2::evict_unchanged L2::evict_first|L2::evict_unchanged? b64",
        "b64 = f32?",
        "0",
    ),
    Form(_COPY, "[shared] [global] u32 pred b64?", "copy_({0}, {1}, {2}, {3} ? 0 : {2})"),
    Form(_COPY.replace("hint?", "hint"), "[shared] [global] u32 b64", "copy_({0}, {1}, {2}, {2})"),
    Form(_COPY, "[shared] [global] u32 u32 b64?", "copy_({0}, {1}, {2}, {3})"),
    Form(_COPY, "[shared] [global] u32", "copy_({0}, {1}, {2}, {2})"),
    Form("cp async commit_group", "", "runtime_->commit_copies_()"),
    Form("cp async wait_group", "u32", "runtime_->wait_for_copies_({0})"),
    Form("cp async wait_all", "", "wait_for_all_copies_()"),
]

_IN_SHARED = "space=SHARED? b64"
_WAIT = f"test_wait|try_wait acquire? cta? {_IN_SHARED}"
_BARRIER = "cta? aligned?"
_SYNCHRONIZATION = [
    *(
        form
        for opcode in ("bar", "barrier")
        for form in [
            Form(f"{opcode} sync {_BARRIER}", "u32", "barrier_({0})"),
            Form(f"{opcode} sync {_BARRIER}", "u32 u32", "named_barrier_({all}, true)"),
            Form(f"{opcode} arrive {_BARRIER}", "u32 u32", "named_barrier_({all}, false)"),
            Form(
                f"{opcode} red popc u32 {_BARRIER}", "u32 = u32 pred", "::__syncthreads_count({1})"
            ),
            Form(
                f"{opcode} red and pred {_BARRIER}", "pred = u32 pred", "::__syncthreads_and({1})"
            ),
            Form(f"{opcode} red or pred {_BARRIER}", "pred = u32 pred", "::__syncthreads_or({1})"),
        ]
    ),
    Form("bar warp sync", "b32", "::__syncwarp({0})"),
    Form(
        "shfl sync mode=up|down|bfly|idx b32",
        "b32|pred = b32 b32 b32 b32",
        "shuffle_(Shuffle_::{mode}, {all})",
    ),
    Form("vote sync all pred", "pred = pred b32", "::__all_sync({1}, {0})"),
    Form("vote sync any pred", "pred = pred b32", "::__any_sync({1}, {0})"),
    Form("vote sync uni pred", "pred = pred b32", "::__uni_sync({1}, {0})"),
    Form("vote sync ballot b32", "b32 = pred b32", "::__ballot_sync({1}, {0})"),
    Form("match any sync T=b32|b64", "b32 = T b32", "::__match_any_sync({1}, {0})"),
    Form("match all sync T=b32|b64", "b32|pred = T b32", "match_all_({all})"),
    *(
        Form(f"redux sync {word} T={types}", "T = T b32", f"::__reduce_{word}_sync({{1}}, {{0}})")
        for words, types in [("add min max", "u32|s32"), ("and or xor", "b32")]
        for word in words.split()
    ),
    Form("activemask b32", "b32 =", "::__activemask()"),
    Form(f"mbarrier init {_IN_SHARED}", "[space] u32", "mbarrier_({0}).init_({1})"),
    Form(f"mbarrier inval {_IN_SHARED}", "[space]", "mbarrier_({0}).invalidate_()"),
    Form(
        f"mbarrier arrive noComplete? release? cta? {_IN_SHARED}",
        "b64 = [space] u32?",
        "mbarrier_({0}).arrive_({rest})",
    ),
    Form(
        f"mbarrier arrive_drop noComplete? release? cta? {_IN_SHARED}",
        "b64 = [space] u32?",
        "mbarrier_({0}).arrive_and_drop_({rest})",
    ),
    Form(f"mbarrier {_WAIT}", "pred = [space] b64 u32?", "mbarrier_({0}).test_({1})"),
    Form(f"mbarrier parity {_WAIT}", "pred = [space] u32 u32?", "mbarrier_({0}).test_parity_({1})"),
    Form("mbarrier pending_count b64", "u32 = b64", "Mbarrier_<>::pending_in_({0})"),
    Form(
        f"cp async mbarrier arrive noinc? {_IN_SHARED}",
        "[space]",
        "mbarrier_({0}).track_copies_(({how}) & noinc_)",
    ),
    Form("nanosleep u32", "u32", "::__nanosleep({0})"),
    Form("griddepcontrol wait|launch_dependents", "", "0"),  # launches never overlap
    Form("trap", "", "::__trap()"),
    Form("brkpt", "", "::__brkpt()"),
    Form("exit", "", "runtime_->exit_()"),
]


def _products() -> Iterator[Form]:
    """Yields mma for each shape. A lane holds a 32nd of each matrix."""
    kinds = [  # the type of A and B, its bits, the types of C and D, other modifiers, and shapes
        ("f16", 16, "f16 f32", "", [(16, 8), (16, 16)]),
        ("bf16", 16, "f32", "", [(16, 8), (16, 16)]),
        ("tf32", 32, "f32", "", [(16, 4), (16, 8)]),
        ("f64", 64, "f64", "rn?", [(8, 4)]),
        ("e4m3|e5m2", 8, "f16 f32", "", [(16, 16), (16, 32)]),
        ("u8|s8", 8, "s32", "satfinite?", [(8, 16), (16, 16), (16, 32)]),
        ("u4|s4", 4, "s32", "satfinite?", [(8, 32), (16, 32), (16, 64)]),
        ("b1", 1, "s32", "xor popc", [(8, 128), (16, 128), (16, 256)]),
        ("b1", 1, "s32", "and popc", [(8, 128), (16, 128), (16, 256)]),
    ]
    for factor, bits, totals, others, shapes in kinds:
        for total, (m, k) in itertools.product(totals.split(), shapes):
            register, width = ("f64", 64) if bits == 64 else ("b32", 32)
            sums = f"{register}*{m // 8 if total == 'f16' else m // 4}"
            a, b = (f"{register}*{rows * k * bits // (32 * width)}" for rows in (m, 8))
            rule = (
                "Rule_::differ_"
                if "xor" in others
                else "({how}) & satfinite_ ? Rule_::saturate_ : Rule_::plain_"
            )
            product = f"{m}, 8, {k}, Element_::{{A}}, Element_::{{B}}, Element_::{total}_, {rule}"
            yield Form(
                f"mma sync aligned m{m}n8k{k} row col {total} A={factor} B={factor} {total} {others}",
                f"{sums} = {a} {b} {sums}",
                f"multiply_({{{{{product}}}}}, {{all}})",
            )


_MATRICES = "sync aligned m8n8 count=x1|x2|x4 trans? space=SHARED? b16"
_TENSOR_CORES = [
    Form(f"ldmatrix {_MATRICES}", "b32*count = [space]", "load_matrices_<{count}, {how}>({0})"),
    Form(f"stmatrix {_MATRICES}", "[space] b32*count", "store_matrices_<{how}>({all})"),
    Form("movmatrix sync aligned m8n8 trans b16", "b32 = b32", "transpose_({0})"),
    *_products(),
    *(
        Form(
            f"mma sync aligned m8n8k4 A=row|col B=row|col D={total} f16 f16 {total}",
            f"b32*{count} = b32*2 b32*2 b32*{count}",
            "multiply_in_eights_<Layout_::{A}, Layout_::{B}, {D}>({all})",
        )
        for total, count in {"f16": 4, "f32": 8}.items()
    ),
]

FORMS: dict[str, list[Form]] = {}
for _form in itertools.chain(ARITHMETIC, _MEMORY, _SYNCHRONIZATION, _TENSOR_CORES):
    FORMS.setdefault(_form.syntax.split()[0], []).append(_form)

_VARIABLES = {"tid": "threadIdx", "ntid": "blockDim", "ctaid": "blockIdx", "nctaid": "gridDim"}
SPECIAL_REGISTERS = {
    **{f"%{name}.{axis}": f"::{_VARIABLES[name]}.{axis}" for name in _VARIABLES for axis in "xyz"},
    "WARP_SZ": "32u",
    "%laneid": "lane_()",
    "%warpid": "rank_() / 32",
    "%nwarpid": "64u",
    "%smid": "0u",
    "%nsmid": "1u",
    "%lanemask_eq": "1u << lane_()",
    "%lanemask_lt": "(1u << lane_()) - 1",
    "%lanemask_le": "(2u << lane_()) - 1",
    "%lanemask_gt": "~1u << lane_()",
    "%lanemask_ge": "~0u << lane_()",
    "%clock": "::clock64()",
    "%clock_hi": "::clock64() >> 32",
    "%clock64": "::clock64()",
    "%globaltimer": "::clock64()",
    "%globaltimer_lo": "::clock64()",
    "%globaltimer_hi": "::clock64() >> 32",
    "%dynamic_smem_size": "runtime_->dynamic_shared_bytes_()",
}

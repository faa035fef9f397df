"""`jitcu profile-kernel` on saved reports: the real ncu reads the samples that come with it."""

import re
import runpy
from pathlib import Path

import ncu_support
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ncu_support import real_ncu, replaying, sample, table
from support import ROOT

import jitcu
from jitcu._cli.profile_kernel.pages import Launch, read_details, read_source
from jitcu._cli.profile_kernel.show import show

profile_kernel = ncu_support.profile_kernel

GLOBAL, SHARED = "Excess global memory accesses", "Bank conflicts"


@pytest.fixture
def read(profile_kernel):
    def read(report, *arguments, status=0):
        if isinstance(report, bytes):
            Path("edited.ncu-rep").write_bytes(report)
            report = "edited.ncu-rep"
        return profile_kernel(real_ncu().path, f"--report={report}", *arguments, status=status)

    return read


def joined(*reports):
    """A report is a header of ten bytes and then blocks, so one can follow another."""
    return reports[0] + b"".join(report[10:] for report in reports[1:])


def without_line_info(report):
    return report.replace(b".debug_line", b".other_line")


def test_uncoalesced_lines_add_up_to_ncus_own_total(read):
    out = read(sample("addConstDouble3"))
    rows = table(out, GLOBAL)
    assert [(row[0], row[2]) for row in rows] == [
        ("uncoalescedGlobalAccesses.cu:55", "3.0x"),  # three doubles, read one at a time
        ("uncoalescedGlobalAccesses.cu:59", "3.0x"),
    ]
    assert "d_in[index]" in rows[0][3] and "d_out[index]" in rows[1][3]
    total = sum(int(row[1].replace(",", "")) for row in rows)
    assert re.search(rf"UncoalescedGlobalAccess.*?\s{total}\s", out, re.S)
    assert f"{SHARED}: none" in out
    # The load's wait is on the line that first uses it.
    place, _, reasons, _ = table(out, "Stalls")[0]
    assert place.endswith(":56") and reasons.startswith("long_scoreboard 9")
    assert re.search(r"ID 0: [\d.]+ us, grid \(4096, 1, 1\), block \(256, 1, 1\)", out)


def test_the_bank_conflict_is_found_and_its_recording_reads_alike(read, profile_kernel, tmp_path):
    report = sample("transposeCoalesced")
    out = read(report)
    [(place, excess, ratio, text)] = table(out, SHARED)
    assert (place, ratio) == ("sharedBankConflicts.cu:95", "32.0x") and "odata[" in text
    assert re.search(rf"UncoalescedSharedAccess.*?\s{excess.replace(',', '')}\s", out, re.S)
    assert f"{GLOBAL}: none" in out and "Stalls: mio_throttle" in out
    assert "SOLFPRoofline" not in out  # only a remark

    record = runpy.run_path(str(ROOT / "scripts/record_profile.py"))["record"]
    record(real_ncu(), report, tmp_path / "pages.json")
    assert (
        profile_kernel(replaying(tmp_path / "ncu", tmp_path / "pages.json"), "--report", report)
        == out
    )


@pytest.mark.parametrize("name", ["addConstDouble", "transposeNoBankConflicts"])
def test_a_mended_kernel_has_no_excess(read, name):
    out = read(sample(name), "--filter", "access")
    assert f"{GLOBAL}: none" in out and f"{SHARED}: none" in out
    assert "Stalls" not in out and "Warnings" not in out


def test_filters_add_up_and_top_cuts_the_tables(read):
    out = read(sample("addConstDouble3"), "--filter=stall", "--filter=access", "--top=1")
    assert f"{GLOBAL}: the worst 1 of 2 lines" in out and "Warnings" not in out
    assert len(table(out, GLOBAL)) == len(table(out, "Stalls")) == 1


@pytest.mark.slow
def test_each_launch_keeps_its_own_lines_and_can_be_chosen(read):
    report = sample("transposeCoalesced").read_bytes()
    other = without_line_info(sample("addConstDouble3").read_bytes())
    out = read(joined(report, report), "--filter=access")
    assert re.findall(r"ID (\d)", out) == ["0", "1"] and out.count("32.0x") == 2
    out = read(
        "edited", "--filter=access", "--launch=2", "--kernel=Coalesced(float *", "--kernel=a::b"
    )
    assert re.findall(r"ID (\d)", out) == ["1"] and out.count("32.0x") == 1
    assert "no such launch" in read("edited", "--kernel=Coal.*", status=1)

    out = read(joined(report, other), "--filter=access")
    assert len(table(out, SHARED, "transposeCoalesced")) == 1
    assert re.search(r"Without line info.*\n +\S.*  addConstDouble3\(", out)


@pytest.mark.slow
def test_a_report_without_line_info_still_gives_its_warnings(read):
    out = read(without_line_info(sample("addConstDouble3").read_bytes()), status=1)
    assert "UncoalescedGlobalAccess" in out and "has line info" in out and "-lineinfo" in out
    assert "UncoalescedGlobalAccess" in read("edited.ncu-rep", "--filter=warning")


@pytest.mark.slow
def test_quotes_and_odd_bytes_in_a_line_stay_text(read):
    old, new = b"double3 a = d_in[index];", b'f("a","b", "\x1b[2J\xc3\xa9");'
    out = read(sample("addConstDouble3").read_bytes().replace(old, new.ljust(len(old))))
    assert table(out, GLOBAL)[0][2:] == ["3.0x", 'f("a","b", " [2Jé");']
    latin = sample("addConstDouble3").read_bytes().replace(old, b"// \xe9".ljust(len(old)))
    if real_ncu().version < "2026":
        assert "Save the source as UTF-8" in read(latin, status=1)


@pytest.mark.parametrize(
    ("damage", "fix"),
    [
        (lambda data: b"", "Give the .ncu-rep file"),
        (lambda data: b"print('no report')\n", "Give the .ncu-rep file"),
        (lambda data: data[: len(data) // 2], "it is damaged"),
        (lambda data: data[:-10], "it is damaged"),
        (lambda data: data[:9] + b"\3" + data[10:], "If a newer ncu wrote it"),  # another version
    ],
)
def test_an_unreadable_report_names_the_fix(read, damage, fix):
    out = read(damage(sample("addConstDouble").read_bytes()), status=1)
    assert f"ncu {real_ncu().version} cannot read {Path.cwd()}/edited.ncu-rep" in out and fix in out


@pytest.mark.slow
@pytest.mark.parametrize("name", ["-a %p é 中.ncu-rep", "@b.ncu-rep"])
def test_a_reports_name_stays_text(profile_kernel, name):
    Path(name).symlink_to(sample("addConstDouble3"))
    Path("config.ncu-cfg").write_text("[Default]\n--print-summary = per-kernel\n")
    assert len(table(profile_kernel(real_ncu().path, f"--filepath={name}"), GLOBAL)) == 2


# The pages below are made up, in the form that ncu prints, for what its samples do not have.

COLUMNS = [
    "Warp Stall Sampling (All Samples)",
    "stall_lg",
    "stall_lg (Not Issued)",
    "stall_selected",
]


def rows(*cells):
    return "".join('"' + '","'.join(map(str, row)) + '"\n' for row in cells)


def file_table(path, lines, counts):
    """`lines` has each number's text and addresses, and `counts` each address's cells."""
    page = rows(
        ["File Path", path],
        ["Function Name", "k()"],
        ["Line No", "Source", "Address", "Source", *COLUMNS],
    )
    for number, (text, addresses) in lines.items():
        page += rows([number, text, "-", "-", 9, 9, 9, 9], ["", "", "...", "...", *"----"])
        page += rows(*(["", "", hex(address), "NOP", *counts[address]] for address in addresses))
    return page


def test_inlined_code_counts_once_and_an_intrinsic_goes_to_its_caller(capsys):
    counts = {16: (60, 60, 7, 0), 32: (35, 20, 7, 5), 48: (10, 10, 7, 0)}
    page = file_table("/a/k.cu", {4: ("get();", [32])}, counts)
    page += file_table("/b/k.cu", {2: ("__ldg(p);", [16, 32])}, counts)
    toolkit = "/x/bin/../targets/x86_64-linux/include/intrinsics.h"
    page += file_table(
        toolkit, {7: ("ld", [16]), 8: ("<Unable to open source file>", [48])}, counts
    )
    show([Launch(0, "k()", "", "", source=read_source(page))], ["stall"], 5)
    out = capsys.readouterr().out
    assert "Stalls: lg_throttle 90% of 100 samples" in out
    assert table(out, "Stalls") == [
        ["/b/k.cu:2", "90%", "lg_throttle 89%", "__ldg(p);"],
        ["/a/k.cu:4", "30%", "lg_throttle 67%, other 33%", "get();"],
        ["intrinsics.h:8", "10%", "lg_throttle 100%"],
    ]


@pytest.mark.parametrize(
    "header", ["/far/away/include/cute/atom/copy.hpp", "{}/include/device/put.cuh"]
)
def test_a_librarys_header_goes_to_its_caller(header, tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/nvshmem.h").touch()
    counts, mine = {16: (60, 60, 7, 0)}, f"{tmp_path}/mine/include/mine.cuh"
    page = file_table(mine, {4: ("put();", [16])}, counts)
    page += file_table(header.format(tmp_path), {7: ("st", [16])}, counts)
    assert [line.file for line in read_source(page).lines] == [mine]


def test_a_report_without_counters_names_the_section():
    page = rows(
        ["Line No", "Source", "Address", "Source"], [1, "x", "-", "-"], ["", "", "0x10", "NOP"]
    )
    with pytest.raises(jitcu.JitcuError, match="--section SourceCounters"):
        show([Launch(0, "k()", "", "", source=read_source(page))], ["stall"], 5)


FREE_TEXT = st.lists(st.sampled_from(['"', ",", '","', "a", " ", "\r", "é", "0x", "==", "1"])).map(
    "".join
)


@given(FREE_TEXT, st.integers(1, 1 << 40))
def test_any_source_text_leaves_the_counts_in_place(text, count):
    [line] = read_source(file_table("/k.cu", {3: (text, [16])}, {16: (count, count, 1, "-")})).lines
    assert line == ("/k.cu", 3, text.strip(), {"samples": count, "stall_lg": count})


@given(FREE_TEXT)
def test_any_rule_text_leaves_its_estimate_in_place(text):
    header = [
        "ID",
        "Kernel Name",
        "Metric Name",
        "Metric Value",
        "Rule Name",
        "Rule Type",
        "Rule Description",
    ]
    page = "==WARNING== first\n" + rows(
        [*header, "Estimated Speedup Type", "Estimated Speedup"],
        [0, "k", "", "", "A", "OPT", f"{text}\nmore", "global", 12.5],
        [0, "k", "", "", "B", "WRN", text, "local", 99],
    )
    assert read_details(page)[0].findings == [("A", f"{text}\nmore", 12.5), ("B", text, None)]


@pytest.mark.parametrize(
    ("reader", "page"),
    [
        (read_details, rows(["ID", "Kernel"], [0, "k"])),
        (read_details, "Kernel;Time\n"),
        (read_source, rows(["File Path", "/k.cu"], ["Line", "Source"])),
        (read_source, rows(["Line No", "Address", "Source"])),
        (read_source, file_table("/k.cu", {3: ("x", [16])}, {16: ("1,024", 0, 0, 0)})),
    ],
)
def test_a_page_in_another_form_is_refused(reader, page):
    with pytest.raises(jitcu.JitcuError, match="Open the report in ncu-ui"):
        reader(page)

"""Describes the installed jitcu's public interface as plain data, and compares two descriptions."""

import argparse
import enum
import importlib
import importlib.metadata
import inspect
import re
from pathlib import Path
from unittest import mock

import jitcu
import jitcu_core
from jitcu.profiler import TraceSession

# The special methods that count as public.
OPERATORS = {
    f"__{name}__"
    for name in [
        "bool",
        "call",
        "contains",
        "enter",
        "exit",
        "getitem",
        "index",
        "int",
        "iter",
        "len",
        "matmul",
        "mul",
    ]
}
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def describe():
    """A dict from each public thing's name to the facts about it that a program may rely on."""
    found = {}
    for module in _public_modules():
        found[module.__name__] = {}
        for name in module.__all__:
            found |= describe_value(f"{module.__name__}.{name}", getattr(module, name))
    for name, value in _returned_objects().items():
        found |= _describe_members(name, type(value))
        found |= {f"{name}.{key}": {} for key in getattr(value, "__dict__", {}) if key[0] != "_"}
    distribution = importlib.metadata.distribution("jitcu")
    for extra in distribution.metadata.get_all("Provides-Extra"):
        found[f"extra {extra}"] = {}
    for entry in distribution.entry_points:
        found[f"entry point {entry.group} {entry.name}"] = {}
        if entry.group == "jitcu":
            found |= _describe_plugin(entry.load())
        if entry.group == "console_scripts":
            found |= _describe_command(f"command {entry.name}", _parser_of(entry.load()))
    for header in (jitcu.env.JITCU_INCLUDE_DIR / "jitcu").glob("*.h"):
        found[f"header jitcu/{header.name}"] = {}
    return dict(sorted(found.items()))


def _public_modules():
    """Those that have an `__all__`."""
    plugins = importlib.metadata.distribution("jitcu").entry_points.select(group="jitcu")
    for package in [jitcu, jitcu_core, *(entry.load() for entry in plugins)]:
        folder = Path(package.__file__).parent
        for path in folder.rglob("*.py"):
            parts = path.relative_to(folder.parent).with_suffix("").parts
            name = ".".join(parts).removesuffix(".__init__")
            if "._" not in name and re.search(r"^__all__\b", path.read_text(), re.M):
                yield importlib.import_module(name)


def _returned_objects():
    """Their classes need not have public names, and some attributes exist only on an instance."""
    library = jitcu.load_ops("api", 'extern "C" void run(void*) {}', backend="cpu")
    kernels = jitcu.load_kernels("api", "__global__ void run() {}", backend="cpu")
    session = TraceSession("cpu", tracks=1, records=2)
    return {
        "load_ops()": library,
        "load_ops().function": library.run,
        "load_kernels()": kernels,
        "load_kernels().kernel": kernels.run,
        "load_kernels().kernel[]": kernels.run[1, 1],
        "autotune()": jitcu.autotune(jitcu.Config.grid(N=[1]), backend="cpu")(lambda *, N: print),
        "TraceSession().summary()": session.summary(),
    }


def describe_value(name, value):
    if isinstance(value, enum.Enum):
        return {name: {"value": value.value}}
    if isinstance(value, classmethod | staticmethod):
        value = value.__func__
    if inspect.isroutine(value):
        return {name: {"parameters": _parameters(value)}}
    if not inspect.isclass(value):
        return {name: {}}
    public_bases = [
        base
        for base in value.__mro__[1:-1]
        if base.__module__ in ("builtins", "collections.abc", "torch")
        or base.__name__ in jitcu_core.__all__
    ]
    facts = {
        "bases": sorted(base.__name__ for base in public_bases),
        "abstract": sorted(getattr(value, "__abstractmethods__", ())),
    }
    # An enum's constructor varies with Python's version, and only loaders make a Library.
    if not issubclass(value, enum.Enum | jitcu.Library):
        facts["parameters"] = _parameters(value)
    return {name: facts} | _describe_members(name, value)


def _describe_members(name, cls):
    found = {}
    for owner in reversed(cls.__mro__):
        if not owner.__module__.startswith("jitcu"):
            continue
        members = dict.fromkeys(inspect.get_annotations(owner)) | dict(vars(owner))
        for key, value in (members | dict(getattr(owner, "__members__", {}))).items():
            if key in OPERATORS:
                found[f"{name}.{key}"] = {}
            elif key[0] != "_":
                found |= describe_value(f"{name}.{key}", value)
    return found


def _parameters(function):
    """Each is [name, kind] or [name, kind, default]. None if C code does not tell them."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return None
    found = []
    for each in signature.parameters.values():
        found.append([each.name, each.kind.name])
        if each.default is not each.empty:
            found[-1].append(repr(each.default))
    return found


def _describe_plugin(plugin):
    found = {}
    for backend in getattr(plugin, "jitcu_backends", list)():
        found[f"backend {backend.name}"] = {"default": backend.default_toolchain}
    for library in getattr(plugin, "jitcu_external_libs", list)():
        found[f"external library {library.name}"] = {}
    for toolchain in getattr(plugin, "jitcu_toolchains", list)():
        found[f"toolchain {toolchain.name}"] = {"backend": toolchain.backend}
        for option, default in toolchain.options.items():
            found[f"toolchain {toolchain.name} {option}"] = {"default": repr(default)}
    return found


def _parser_of(main):
    stop = mock.patch.object(
        argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit
    )
    with stop as parse_args:
        try:
            main([])
        except SystemExit:
            return parse_args.call_args.args[0]


def _describe_command(name, parser):
    found, required, position = {}, [], 0
    for action in parser._actions:  # argparse has no public way to list them
        if action.nargs == argparse.PARSER:
            for word, command in action.choices.items():
                found |= _describe_command(f"{name} {word}", command)
            continue
        spellings = action.option_strings
        if not spellings:
            position += 1
            spellings = [f"argument {position}"]
        for spelling in spellings:
            found[f"{name} {spelling}"] = {"nargs": action.nargs, "default": repr(action.default)}
            for choice in action.choices or ():
                found[f"{name} {spelling} {choice}"] = {}
        if action.required and action.nargs not in ("*", argparse.REMAINDER):
            required.append(spellings[0])
    return found | {name: {"required": required}}


def breaks(old, new):
    """A sentence for each way in which a program written against `old` could fail on `new`."""
    for name, facts in old.items():
        if name not in new:
            yield f"{name} is gone"
            continue
        for fact, before in facts.items():
            after = new[name].get(fact)
            if not _is_compatible(fact, before, after):
                yield f"{name} had the {fact} {before}, and now has {after}"


def _is_compatible(fact, before, after):
    if fact == "parameters" and before is None:
        return True
    if before is None or after is None:
        return before == after
    if fact == "parameters":
        return _takes_every_call(before, after)
    if fact == "bases":
        return set(before) <= set(after)
    if fact in ("abstract", "required"):
        return set(after) <= set(before)
    return before == after


def _takes_every_call(before, after):
    unmatched = list(after)
    for index, (name, kind, *default) in enumerate(before):
        if kind in POSITIONAL:
            candidates = after[index : index + 1]
        elif kind == "KEYWORD_ONLY":
            candidates = [each for each in after if each[0] == name]
        else:
            candidates = [each for each in after if each[1] == kind]
            if kind == "VAR_POSITIONAL" and candidates != after[index : index + 1]:
                return False  # a new parameter before it would take its first argument
        if not candidates:
            return False
        new_name, new_kind, *new_default = candidates[0]
        is_passed_by_name = kind in ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY") and name != "self"
        if new_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
            return False
        if (is_passed_by_name and new_name != name) or (default and new_default != default):
            return False
        unmatched.remove(candidates[0])
    return all(default or kind.startswith("VAR_") for _, kind, *default in unmatched)

"""Modes of the user's own: a built-in mode with other compiler options and environment variables."""

import json
from dataclasses import dataclass, replace
from functools import cache

from fuzzer.errors import InputError, suggest
from fuzzer.targets.framework import Framework
from fuzzer.targets.frameworks import find_framework
from fuzzer.targets.mode import Mode, Switch

CUSTOM_SWITCH = "settings."  # followed by a custom mode's name, the id of its one switch


@dataclass(frozen=True)
class CustomMode:
    name: str
    framework: str
    base: str
    options: str  # as JSON, so that a target can be hashed
    environment: tuple[tuple[str, str], ...]


@cache
def with_custom_modes(name: str, custom: tuple[CustomMode, ...]) -> Framework:
    framework = find_framework(name)
    added = tuple(_mode(framework, one) for one in custom if one.framework == name)
    return replace(framework, modes=framework.modes + added) if added else framework


def _mode(framework: Framework, custom: CustomMode) -> Mode:
    modes, options = {mode.name: mode for mode in framework.modes}, json.loads(custom.options)
    if custom.name in modes:
        raise InputError(f"{framework.name} has a mode {custom.name!r} already; give yours another name")
    if custom.base not in modes:
        raise InputError(
            f"mode {custom.name}: {framework.name} has no mode {custom.base!r}{suggest(custom.base, modes)}"
        )
    base = modes[custom.base]
    if options and not base.compilation.takes_options:
        raise InputError(f"mode {custom.name}: {framework.name}:{base.name} takes no options, only an environment")
    return replace(
        base.with_options(options, are_lasting=bool(options)),  # a user's options may stay with the process
        name=custom.name,
        base=base.name,
        about=f"{base.name} with settings of your own",
        environment={**base.environment, **dict(custom.environment)},
        # The base's own switches would drop the user's options, and so prove nothing.
        switches=(Switch(f"{CUSTOM_SWITCH}{custom.name}", f"the settings of {custom.name}", base),),
    )

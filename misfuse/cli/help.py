"""Help in groups, as plain text that can be piped and searched."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

from misfuse.cli.files import note_named_paths

# The options of `run`, and those that other commands share with it, in the order of their help.
_OPTION_GROUPS = {
    "What to test": "target device build config",
    "For how long": "time graphs bisect_time resume retest",
    "Which graphs": "seed focus families catalogue dtypes start_from inputs size no_feedback diff",
    "As a gate": "against fail_on_new fail_on_any stop_at_first",
    "Results": "corpus known allow_unchecked junit summary form as_json",
    "Drift": "hunt_drift drift_rtol half_drift",
    "Where and how": "workers workers_per_gpu pack no_minimize no_screening address ray as_job with_dependencies wait",
}
_GROUP_OF = {name: group for group, names in _OPTION_GROUPS.items() for name in names.split()}
_MOST_UNGROUPED = 25
# These commands share their options, and each one's help leaves out those that are of no use to it.
_HIDDEN_IN = {
    "run": ("with_dependencies", "wait"),
    "submit": ("junit", "summary", "ray"),
    "nightly": ("against", "stop_at_first", "retest"),
}


def examples(*commands: str) -> str:
    """An epilog. The backspace keeps its lines from being wrapped."""
    return "\b\nExamples:\n" + "\n".join(f"  misfuse {command}" for command in commands)


class GroupedOptions(TyperCommand):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        parameters: list[Any] = self.params
        for parameter in parameters:
            if parameter.name in _HIDDEN_IN.get(str(self.name), ()):
                parameter.hidden = True

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Shows each argument as its metavar has it. Typer would add brackets and dots of its own."""
        return ["[OPTIONS]", *(str(one.metavar) for one in self.params if one.param_type_name == "argument")]

    def invoke(self, ctx: Any) -> Any:
        note_named_paths(ctx)
        return super().invoke(ctx)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = self.get_params(ctx)
        groups = _GROUP_OF if len(parameters) > _MOST_UNGROUPED else {}
        places = {name: place for place, name in enumerate(groups)}
        parameters = sorted(parameters, key=lambda one: places.get(str(one.name), 0))
        rows = [(_group_of(one, groups), _help_of(one, ctx)) for one in parameters]
        _write(formatter, rows, first=["Arguments", *_OPTION_GROUPS])


class GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: dict[str, Any] = dict(self.commands)
        _write(
            formatter, [(one.rich_help_panel, (name, one.get_short_help_str(200))) for name, one in commands.items()]
        )


def _help_of(parameter: Any, ctx: Any) -> Any:
    """Typer would put an argument's Python type after its name."""
    if parameter.param_type_name == "argument":
        return parameter.metavar, parameter.help
    return parameter.get_help_record(ctx)


def _group_of(parameter: Any, groups: dict[str, str]) -> str:
    if parameter.param_type_name == "argument":
        return "Arguments"
    return groups.get(parameter.name) or getattr(parameter, "rich_help_panel", None) or "Options"


def _write(formatter: Any, rows: Iterable[tuple[str, tuple[str, str] | None]], first: Iterable[str] = ()) -> None:
    groups: dict[str, list[tuple[str, str]]] = defaultdict(list, {name: [] for name in first})
    for group, row in rows:
        groups[group] += [row] if row else []
    for group in filter(groups.get, groups):
        with formatter.section(group):
            formatter.write_dl(groups[group])

"""TOML files as people save them, checked against a Pydantic model."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, ValidationError, model_validator

from fuzzer.errors import InputError, suggest
from fuzzer.text_files import read_text


class TomlModel(BaseModel):
    """A table of a TOML file. Its keys may have hyphens, as flags do. An unknown key is refused, with a hint."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _with_known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        known = list(cls.model_fields)
        for field in cls.model_fields.values():
            if isinstance(field.validation_alias, AliasChoices):
                known += map(str, field.validation_alias.choices)
        for key in table:
            if key.replace("-", "_") not in known:
                raise UnknownKey(key, suggest(key, sorted(set(known)), list_up_to=30))
        return {key.replace("-", "_"): value for key, value in table.items()}


class UnknownKey(ValueError):
    pass


Model = TypeVar("Model", bound=BaseModel)


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, mebibytes=1)
    try:
        return tomllib.loads(text.rstrip("\x1a"))  # the end of a file, to DOS
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: it is not TOML: {error}") from None


def validated(
    model: type[Model], values: Any, where: str, spelled: Callable[[str], str] = str, prefix: str = ""
) -> Model:
    """Raises InputError, which names the first problem by its key, as the user has `spelled` it."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
    keys, cause = [str(part) for part in problem["loc"]], problem.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKey):
        raise InputError(f"{where}: unknown key {prefix + '.'.join([*keys, cause.args[0]])!r}{cause.args[1]}")
    message = str(cause) if cause else problem["msg"][0].lower() + problem["msg"][1:]
    raise InputError(": ".join(filter(None, [where, spelled(".".join(keys)), message])))

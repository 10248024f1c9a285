"""The study file's JSON schema, for editors. `make schema` renews the shipped copy."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from deltaml.levels.calculators.builtin import BUILT_IN
from deltaml.study.level import options_section
from deltaml.study.schema import Study


class _AsWritten(GenerateJsonSchema):
    """Without titles, which only repeat the keys, and defaults, which are in the form that validation gives."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])


def json_schema() -> dict[str, Any]:
    """The keys and their types. What depends on other keys, files or packages is left to `deltaml check`."""
    schema = Study.model_json_schema(schema_generator=_AsWritten)
    schema["required"].remove("name")  # the file's name stands in for it
    level = schema["$defs"]["Level"]
    level["additionalProperties"] = False
    for calculator in BUILT_IN.values():
        level["properties"] |= options_section(calculator).model_json_schema(schema_generator=_AsWritten)["properties"]
    return {"$schema": _AsWritten.schema_dialect, **schema}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1))

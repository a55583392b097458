"""The pydantic schema as Kubernetes wants it: one structural OpenAPI schema, with no references."""

from functools import cache
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from fairtime.budget.faults import FieldPath
from fairtime.budget.schema import BudgetTree


class _Generator(GenerateJsonSchema):
    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Defaults are left to the controller, so the stored object stays as Git has it."""
        return self.generate_inner(schema["schema"])


def _structural(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    result: dict[str, Any] = {}
    for keyword, value in schema.items():
        match keyword:
            case "properties":
                result[keyword] = {name: _structural(field, definitions) for name, field in value.items()}
            case "items":
                result[keyword] = _structural(value, definitions)
            case "patternProperties":  # A CRD cannot constrain keys this way; a CEL rule does.
                [values] = value.values()
                result["additionalProperties"] = _structural(values, definitions)
            case "$defs" | "$ref" | "additionalProperties" | "propertyNames" | "title":
                pass
            case _:
                result[keyword] = value
    return result


@cache
def tree_schema() -> dict[str, Any]:
    schema = BudgetTree.model_json_schema(schema_generator=_Generator)
    return _structural(schema, schema["$defs"])


def schema_at(path: FieldPath) -> dict[str, Any]:
    """The rules for the field at `path`. Empty where there are none."""
    schema = tree_schema()
    for step in path:
        if isinstance(step, int):
            schema = schema.get("items", {})
        else:
            schema = schema.get("properties", {}).get(step) or schema.get("additionalProperties", {})
    return schema

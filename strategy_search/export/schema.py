"""The strategy file's JSON Schema: `python -m strategy_search.export.schema > docs/strategy.schema.json`."""

import json

from pydantic.json_schema import GenerateJsonSchema

from strategy_search.kernel.strategy import Strategy


def schema_text() -> str:
    schema = Strategy.model_json_schema()
    schema["properties"]["$schema"] = {"type": "string", "description": "For editors. It is ignored."}
    for name in ("guidance", "opening", "examples"):
        schema["properties"][name]["type"] = [schema["properties"][name]["type"], "null"]
    return json.dumps({"$schema": GenerateJsonSchema.schema_dialect, **schema}, indent=2)


if __name__ == "__main__":
    print(schema_text())

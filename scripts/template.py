"""Applies the SAM transform to template.yaml, as CloudFormation would, and prints the result.

Linting the SAM form misses a wrong runtime, IAM action or !Ref, and moto has no transform of its own.
"""

import json
from pathlib import Path
from typing import Any

from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator
from samtranslator.yaml_helper import yaml_parse

TEMPLATE = Path(__file__).resolve().parent.parent / "template.yaml"
CODE_BUCKET = "artifacts"
CODE_KEY = "bootstrap.zip"


def load(path: Path) -> dict[str, Any]:
    """Reads a template, with short forms such as !Ref spelled out."""
    template: dict[str, Any] = yaml_parse(path.read_text(encoding="utf-8"))
    return template


def transformed() -> dict[str, Any]:
    template = load(TEMPLATE)
    # `sam deploy` uploads the build and does the same.
    template["Resources"]["Function"]["Properties"]["CodeUri"] = f"s3://{CODE_BUCKET}/{CODE_KEY}"
    plain: dict[str, Any] = Translator({}, Parser()).translate(template, parameter_values={})
    return plain


if __name__ == "__main__":
    print(json.dumps(transformed(), indent=2))

"""An extension of Griffe, which reads the source for the API reference."""

import re

import griffe


class PrepareDocstrings(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if not obj.docstring:
            return
        text = obj.docstring.value
        if any(decorator.callable_path.startswith("detmap.") for decorator in getattr(obj, "decorators", [])):
            # Our decorator adds the keyword options at import, so the source alone does not show them.
            text = griffe.Docstring(griffe.dynamic_import(obj.path).__doc__).value
        # Griffe sets a doctest as code only if it stands under the plural heading.
        text = re.sub(r"(?m)^Example:$", "Examples:", text)
        text = re.sub(r"(?m)^>>> (.+\n?)+", r"```pycon\n\g<0>\n```\n", text)
        obj.docstring.value = re.sub(r"docs/([\w/-]+\.md)", r"[\g<0>](../\1)", text)

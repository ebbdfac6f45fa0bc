"""Extensions of Griffe, which reads the source for the API reference."""

import re

import griffe

from detmap.data.options import Options, declarations

# Other modules of detmap use these members, so they have no underscore. Users do not need them.
INTERNAL_MEMBERS = {
    "ClassificationResult": ["class_index", "ranking", "samples"],
    "Comparison": ["detectors", "direction", "further", "letter", "trusts"],
    "Competition": ["accept", "host_notices", "kit", "measure"],
    "Confusion": ["most_confused", "of"],
    "HostError": ["in_full"],
    "OperatingPoints": ["footnote", "rows"],
    "Result": ["class_index", "files_read", "threshold_index"],
    "Slices": ["records", "shown"],
    "Standings": ["heading"],
}
# Users only pass these from one function to another, so all their members are internal.
ONLY_PASSED_ON = {"Detections", "GroundTruth", "Protocol"}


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
        # Griffe reads the text before the first colon as the return type. An empty one means the annotated type.
        text = re.sub(r"(?m)^Returns:\n {4}", r"\g<0>: ", text)
        text = re.sub(r"(?m)^>>> (.+\n?)+", r"```pycon\n\g<0>\n```\n", text)
        obj.docstring.value = re.sub(r"docs/([\w/-]+\.md)", r"[\g<0>](../\1)", text)


class ListOptions(griffe.Extension):
    """List the keys of `Options`, whose help stands in their annotations."""

    def on_class_instance(self, *, cls: griffe.Class, **_: object) -> None:
        if cls.path == f"{Options.__module__}.{Options.__name__}" and cls.docstring:
            keys = [f"- `{name}`: {declared.help.text}." for name, declared in sorted(declarations(Options).items())]
            cls.docstring.value = "\n".join([cls.docstring.value, "", *keys])


class HideInternalMembers(griffe.Extension):
    def on_class(self, *, cls: griffe.Class, **_: object) -> None:
        if not cls.docstring:
            return
        text = cls.docstring.value
        if cls.name in ONLY_PASSED_ON:
            cls.members.clear()
            cls.bases.clear()
            text = re.sub(r"(?m)^Attributes:(\n {4}.*)+", "", text)
        for name in INTERNAL_MEMBERS.get(cls.name, []):
            cls.members.pop(name, None)
            text = re.sub(rf"\n {{4}}{name}: .*(\n {{8}}.*)*", "", text)  # its entry under "Attributes:"
        cls.docstring.value = text


class ShowDefaultValues(griffe.Extension):
    """Show the value of a default such as `RESAMPLES`, because the site does not list the constants."""

    def on_function_instance(self, *, func: griffe.Function, **_: object) -> None:
        for parameter in func.parameters:
            if isinstance(parameter.default, griffe.ExprName) and parameter.default.name.isupper():
                parameter.default = repr(griffe.dynamic_import(f"{func.module.path}.{parameter.default.name}"))

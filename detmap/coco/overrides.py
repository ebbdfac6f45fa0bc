"""Tell whether a program has replaced a method, so that a short cut must not go around it."""

from typing import Any


class Methods:
    """Some methods of a class, as they were when this was made."""

    def __init__(self, owner: type, *names: str) -> None:
        self._functions = {name: getattr(owner, name) for name in names}

    def serve(self, instance: Any) -> bool:
        """False once one is overridden by a subclass, or patched on the class or on the instance."""
        return all(
            getattr(getattr(instance, name, None), "__func__", None) is own for name, own in self._functions.items()
        )

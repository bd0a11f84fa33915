"""Gives the API reference the docstrings that `help()` shows, with their shared text filled in."""

import inspect

import griffe


class RuntimeDocstrings(griffe.Extension):
    """Replaces the docstrings that were read from the source, for all names in `__all__`."""

    def on_package(self, *, pkg: griffe.Module, **_: object) -> None:
        for name in pkg.exports or ():
            member = pkg[str(name)]
            if member.is_module:
                self.on_package(pkg=member)
            else:
                _replace(member, member.path)
                for method in member.all_members.values() if member.is_class else ():
                    if not method.name.startswith("_") and _is_method(method):
                        _replace(method, f"{member.path}.{method.name}")


def _is_method(member: griffe.Object | griffe.Alias) -> bool:
    """Also those that a class assigns to a name, such as `score`."""
    return member.is_function or member.name in ("score", "estimators_", "estimators_samples_")


def _replace(member: griffe.Object | griffe.Alias, path: str) -> None:
    target = member.final_target if member.is_alias else member
    if text := inspect.getdoc(griffe.dynamic_import(path)):
        target.docstring = griffe.Docstring(text, parent=target, parser="numpy")
        target.docstring.parser_options = {"warnings": False}

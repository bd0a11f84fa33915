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
                target = member.final_target if member.is_alias else member
                text = inspect.getdoc(griffe.dynamic_import(member.path))
                target.docstring = griffe.Docstring(text, parent=target, parser="numpy")
                target.docstring.parser_options = {"warnings": False}

"""The name and version that each stored file carries."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Format(NamedTuple):
    name: str
    version: int
    migrations: tuple[Callable[[dict[str, Any]], dict[str, Any]], ...] = ()
    """From the fields of each earlier version to those of the next."""

    @property
    def stamp(self) -> dict[str, Any]:
        return {"format": f"swarmfit-{self.name}", "version": self.version}

    def opened(self, document: object) -> dict[str, Any]:
        """The other fields of a document that bears this stamp, or an earlier one."""
        if not isinstance(document, dict) or document.get("format") != self.stamp["format"]:
            raise ValueError(f"it is not a swarmfit {self.name}")
        known = [
            str(number) for number in range(self.version - len(self.migrations), self.version + 1)
        ]
        if (version := str(document["version"]).removesuffix(".0")) not in known:
            raise ValueError(f"it has format version {version}: it needs a newer swarmfit")
        fields = {key: value for key, value in document.items() if key not in self.stamp}
        for migrate in self.migrations[known.index(version) :]:
            fields = migrate(fields)
        return fields

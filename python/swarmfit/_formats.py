"""The name and version that each stored file carries."""

from typing import Any, NamedTuple


class Format(NamedTuple):
    name: str
    version: int

    @property
    def stamp(self) -> dict[str, Any]:
        return {"format": f"swarmfit-{self.name}", "version": self.version}

    def opened(self, document: object) -> dict[str, Any]:
        """The other fields of a document that bears this stamp."""
        if not isinstance(document, dict) or document.get("format") != self.stamp["format"]:
            raise ValueError(f"it is not a swarmfit {self.name}")
        if (version := document["version"]) not in (self.version, str(self.version)):
            raise ValueError(f"it has format version {version}: it needs a newer swarmfit")
        return {key: value for key, value in document.items() if key not in self.stamp}

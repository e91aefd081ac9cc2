"""Installed versions, from metadata alone: nothing is imported to find them."""

from importlib.metadata import distributions


def installed_version(name: str) -> str | None:
    return next((found.version for found in distributions(name=name)), None)


def naiad_versions() -> str:
    """The bundle's version, or those of the separate packages."""
    versions = {
        found.name: found.version
        for found in distributions()
        if (found.name or "").partition("-")[0] == "naiad"
    }
    return ", ".join(f"{name} {version}" for name, version in sorted(versions.items()))

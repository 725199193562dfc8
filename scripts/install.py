"""Install simtune, editable and in the tested versions, into the Python that runs this file.

    .venv/bin/python scripts/install.py '.[dev]'

uv does the work, because it is several times as fast as pip. It does not read pip's configuration,
so it is handed that here. If it cannot follow a setting, or fails, pip installs.
"""

import ast
import os
import subprocess
import sys

CONSTRAINTS = ["--constraint", "constraints.txt"]
# For each of pip's settings, the variable that tells uv the same.
VARIABLES = {
    "cert": "SSL_CERT_FILE",
    "constraint": "UV_CONSTRAINT",
    "default-timeout": "UV_HTTP_TIMEOUT",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "index-url": "UV_INDEX_URL",
    "no-cache-dir": "UV_NO_CACHE",
    "timeout": "UV_HTTP_TIMEOUT",
    "trusted-host": "UV_INSECURE_HOST",
}
# These change neither what is installed nor where it comes from.
HARMLESS = {
    "break-system-packages",
    "cache-dir",
    "config-file",
    "disable-pip-version-check",
    "no-input",
    "progress-bar",
    "require-virtualenv",
    "retries",
    "root-user-action",
}
# As pip does, take the best version of all indexes, and trust the system's certificates.
LIKE_PIP = ["--no-config", "--index-strategy", "unsafe-best-match", "--system-certs"]


def pip_settings() -> dict[str, str]:
    """What `pip install` gets from its files and from the environment."""
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    pairs = [line.split("=", 1) for line in listed.splitlines()]
    return {
        key.removeprefix(section): value
        for section in ("global.", "install.", ":env:.")  # the last one wins
        for key, quoted in pairs
        if key.startswith(section) and (value := ast.literal_eval(quoted))
    }


def uv_variables(settings: dict[str, str]) -> dict[str, str]:
    """pip parts the items of a list by any white space, and uv by one space or one comma."""
    return {
        VARIABLES[name]: ("," if name == "find-links" else " ").join(value.split())
        for name, value in settings.items()
        if name in VARIABLES
    }


def succeeds(module: str, *arguments: str, **variables: str) -> bool:
    command = [sys.executable, "-m", module, *arguments]
    return subprocess.call(command, env=os.environ | variables) == 0


def install(requirement: str) -> bool:
    arguments = ["install", "--quiet", *CONSTRAINTS]
    project = ["--editable", requirement]
    settings = pip_settings()
    if others := settings.keys() - VARIABLES.keys() - HARMLESS:
        reason = f"Only pip can follow your setting of {', '.join(sorted(others))}"
    elif succeeds("pip", *arguments, "uv") and succeeds(
        "uv", "pip", *arguments, *LIKE_PIP, *project, **uv_variables(settings)
    ):
        return True
    else:
        reason = "uv could not install simtune"
    print(f"{reason}, so pip installs. This takes a few minutes.", file=sys.stderr)
    return succeeds("pip", *arguments, "--no-compile", *project)


if __name__ == "__main__":
    sys.exit(not install(sys.argv[1]))

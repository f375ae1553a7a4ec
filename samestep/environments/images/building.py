"""Builds an image from this installation, be it a checkout or a wheel."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
from pathlib import Path

from samestep import catalog
from samestep.environments.images.contents import PACKAGE
from samestep.environments.images.engine import BUILD_OPTIONS, words_of
from samestep.environments.images.image import Image
from samestep.environments.installing import Environment
from samestep.errors import Failed
from samestep.tether import scratch_folder


def build(image: Image) -> None:
    """The engine's progress goes to standard error. Raises Failed."""
    framework = image.framework
    image.engine.check_builder()
    with scratch_folder() as scratch:
        context = scratch / "context"
        _assemble(context, framework.folder)
        if framework.packages:
            environment = Environment(framework, image.device)
            (context / "frameworks" / framework.name / environment.requirements_file.name).write_text(
                environment.direct
            )
        arguments = {"FRAMEWORK": framework.name, "VERSION": framework.version, "DEVICE": image.device}
        command = [
            *image.engine.command,
            "build",
            f"--file={context}/docker/Dockerfile",
            f"--tag={image.name}",
            f"--label=org.opencontainers.image.version={importlib.metadata.version('samestep')}",
            *(f"--build-arg={key}={value}" for key, value in arguments.items()),
            *_sources(Environment(framework, image.device).sources, scratch),
            *words_of(BUILD_OPTIONS),
            str(context),
        ]
        variables = os.environ | {"DOCKER_BUILDKIT": "1"}  # not the default before Docker 23
        if subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
            raise Failed(f"{image.name} didn't build; the cause is in the engine's output above")


def _assemble(context: Path, framework: Path) -> None:
    """A folder laid out like a checkout, with the user's own framework among the others."""
    ignore = shutil.ignore_patterns(".*", "__pycache__", "bundled")
    shutil.copytree(PACKAGE, context / "samestep", ignore=ignore)
    for name in ("benchmarks", "datasets", "docker", "frameworks", "models"):
        shutil.copytree(catalog.ROOT / name, context / name, ignore=ignore)
    for name in ("LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(catalog.ROOT / name, context)
    shutil.rmtree(context / "frameworks" / framework.name, ignore_errors=True)
    shutil.copytree(framework, context / "frameworks" / framework.name, ignore=ignore)


def _sources(settings: dict[str, str], scratch: Path) -> list[str]:
    """Options that let the build find packages where this machine does. None of it stays in the image."""
    links = list(filter(None, settings.pop("UV_FIND_LINKS", "").split(",")))
    options = [f"--build-context=wheels={Path(link).absolute()}" for link in links if Path(link).is_dir()][:1]
    if addresses := [link for link in links if link.startswith(("http://", "https://"))]:
        settings["UV_FIND_LINKS"] = ",".join(addresses)
    if settings:
        (scratch / "indexes").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        options.append(f"--secret=id=indexes,src={scratch / 'indexes'}")
    if certificates := os.environ.get("SSL_CERT_FILE"):
        options.append(f"--secret=id=certificates,src={certificates}")
    return options

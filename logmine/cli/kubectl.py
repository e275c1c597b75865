"""kubectl's habits: its flags, a pod or `KIND/NAME` as an argument, and the current cluster as the input."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import click

from logmine.errors import SettingError
from logmine.schedulers.registry import SCHEDULERS

F = TypeVar("F", bound=Callable[..., Any])

LIVE = "kube://"
# The context object of a command that kubectl has started.
AS_PLUGIN = "plugin"
_NAMESPACE = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_OBJECT = re.compile(r"(?:[A-Za-z.]+/)?[a-z0-9][a-z0-9.-]*")
_OPTIONS = (
    click.option(
        "-n", "--namespace", metavar="NAME", help="Only this namespace. For fit, that of a manifest with none."
    ),
    click.option("-A", "--all-namespaces", is_flag=True, help="Every namespace, where the plugin takes the context's."),
    click.option("--context", metavar="NAME", help="The kubeconfig's context to read. It needs no INPUT."),
    click.option(
        "--kubeconfig", type=click.Path(exists=True, dir_okay=False), help="As in kubectl. It needs no INPUT."
    ),
    click.option(
        "--complete",
        is_flag=True,
        help="Your word that a saved dump holds every object of each kind that logmine asks for.",
    ),
)


def kubectl_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


class Scope(NamedTuple):
    """What kubectl's flags and arguments ask about."""

    namespace: str | None
    # Pods and workloads, as they were typed.
    objects: tuple[str, ...]
    is_complete: bool

    def apps(self, typed: Sequence[str]) -> tuple[str, ...]:
        """Return the values for --app that keep to the namespace."""
        names = (*typed, *self.objects)
        if not self.namespace:
            return names
        inside = (name if name.startswith(f"{self.namespace}/") else f"{self.namespace}/{name}" for name in names)
        return tuple(inside) or (f"{self.namespace}/*",)


def _is_object(name: str) -> bool:
    return (
        bool(_OBJECT.fullmatch(name))
        and not Path(name).exists()
        and not re.search(r"\.(json|ya?ml|txt|log|gz)l?$", name)
    )


def _live_input(name: str, context: str | None, namespace: str | None) -> str:
    if context and name.rstrip("/") not in (LIVE.rstrip("/"), f"{LIVE}{context}"):
        raise SettingError(f"--context {context} and {name} name two contexts; give one")
    name = f"{LIVE}{context}" if context else name
    return f"{name}?namespace={quote(namespace)}" if namespace else name


def take_scope(flags: dict[str, Any]) -> Scope:
    """Take kubectl's flags out of a command's, and leave its inputs as those flags choose them."""
    namespace, everywhere, context = flags.pop("namespace"), flags.pop("all_namespaces"), flags.pop("context")
    kubeconfig, is_plugin = flags.pop("kubeconfig"), click.get_current_context().obj == AS_PLUGIN
    if namespace is not None and not _NAMESPACE.fullmatch(namespace):
        raise SettingError(f"-n {namespace!r} is no name of a namespace")
    if kubeconfig:
        os.environ["KUBECONFIG"] = kubeconfig
    names: Sequence[str] = flags["names"]
    is_live = bool(is_plugin or context or kubeconfig)
    takes_objects = is_live or namespace or everywhere or any(name.startswith(LIVE) for name in names)
    objects = tuple(name for name in names if takes_objects and _is_object(name))
    names = [name for name in names if name not in objects]
    if not names and (is_live or ((objects or namespace or everywhere) and os.isatty(0))):
        names = [LIVE]
    live = [name for name in names if name.startswith(LIVE)]
    if (context or kubeconfig) and not live:
        raise SettingError(f"--context and --kubeconfig choose a live cluster; leave the inputs out, or add {LIVE}")
    flags["names"] = tuple(_live_input(name, context, namespace) if name in live else name for name in names)
    if is_plugin and live and not (namespace or everywhere):
        scheduler = next(each for each in SCHEDULERS.values() if f"{each.scheme}://" == LIVE)
        namespace = scheduler.own_namespace(flags["names"][names.index(live[0])])
    return Scope(None if everywhere else namespace, objects, flags.pop("complete"))

"""The app that `fit` is asked about, and how many of its instances need room."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from logmine.errors import SettingError
from logmine.model import reasons as reason
from logmine.model.events import Definition
from logmine.model.hosts import Host
from logmine.model.needs import Constraint
from logmine.model.words import counted, listed
from logmine.placement.app import App, Restart
from logmine.placement.matcher import Matcher
from logmine.schedulers.marathon import operators
from logmine.schedulers.marathon.app import MarathonApp, app_of
from logmine.schedulers.marathon.java_regex import is_pattern
from logmine.schedulers.marathon.why.agents import KnownAgents
from logmine.schedulers.marathon.why.spread import from_tasks
from logmine.schedulers.shared.state import PlacementRequest, Settings

_GPUS_RESTRICTED_FROM = (1, 8)
_LACKS = "The agent list lacks"
_ONLY_AMOUNTS = "This is a Kubernetes manifest, and on Mesos agents only its amounts and ports can be judged."
_ADD_TASKS = "Add Marathon's URL, or its reply to /v2/apps?embed=apps.tasks."
_UNSEEN_TASKS = f"The input does not show where they run, so the room that they would free is not counted. {_ADD_TASKS}"
_UNSEEN_INSTANCES = f"The input does not show how many instances run, so all are taken to need room. {_ADD_TASKS}"


def propose(
    definition: Definition | None,
    live: PlacementRequest | None,
    settings: Settings,
    agents: KnownAgents,
    drained: Collection[str] = (),
) -> PlacementRequest:
    """Return the request that `fit` judges, from a definition, the running app or a default, with the settings."""
    live = live and _without_lost_tasks(live, agents, drained)
    is_recent = (settings.last("release") or _GPUS_RESTRICTED_FROM) >= _GPUS_RESTRICTED_FROM
    if definition:
        policies = definition.policies
        app = replace(app_of(definition.needs, definition.constraints, policies), waiting=definition.instances)
        if not is_recent and policies.gpu_policy is None:
            app = replace(app, gpu_restricted=False)
        notes = [note for note in (live.notes if live else ()) if note.startswith(_LACKS)]
        if definition.manifest:
            app = replace(app, unchecked=app.unchecked | {reason.CONSTRAINT})
            notes.append(_ONLY_AMOUNTS)
        app = replace(app, is_deployed=False)
        request = PlacementRequest(app, notes=notes, min_health=policies.min_health, revision=definition.revision)
        return _final_request(request, live, agents, settings)
    if live:
        wanted = replace(live.app, waiting=live.app.waiting + (live.running or 0))
        return _final_request(replace(live, app=wanted, notes=[*live.notes]), live, agents, settings)
    app = MarathonApp(amounts={"cpus": 1.0, "mem": 128.0}, dynamic_ports=1, gpu_restricted=is_recent)
    return _final_request(PlacementRequest(app), None, agents, settings)


def _without_lost_tasks(live: PlacementRequest, agents: KnownAgents, drained: Collection[str]) -> PlacementRequest:
    """Return the demand without the tasks whose hosts are gone, which need room again."""
    missing = sorted({host for host in live.tasks or () if agents.listed and not agents.as_listed(host)})
    tasks = tuple(host for host in live.tasks or () if host not in missing and host not in drained)
    lost = len(live.tasks or ()) - len(tasks)
    if not lost:
        return live
    app = replace(from_tasks(live.app, tasks, agents.hosts()), waiting=live.app.waiting + lost)
    notes = [f"{_LACKS} {listed(missing)}, so what ran there needs room again."] if missing else []
    return replace(live, app=app, tasks=tasks, running=len(tasks), notes=[*live.notes, *notes])


def _with_settings(app: App, settings: Settings) -> App:
    app = settings.applied(app)
    app = replace(app, roles=settings.last("roles") or app.roles, release=settings.last("release") or app.release)
    for each in app.constraints if settings.last("release") else ():
        first = operators.FIRST_RELEASE.get(each.operator, (0,))
        if not app.is_from(*first):
            raise SettingError(f"{each.operator} needs Marathon {'.'.join(map(str, first))} or later")
    for each in (each for each in settings.constraints if each and each.operator in ("LIKE", "UNLIKE")):
        if not is_pattern(each.value or ""):
            raise SettingError(f"--set constraint: the value of {each} is no regular expression")
    return app


def _with_roles(app: MarathonApp, agents: KnownAgents, given: str | None, notes: list[str]) -> MarathonApp:
    """Limit the app's roles to those that Marathon is offered: `*` and one more."""
    own = (given,) if given else app.own_roles or tuple(role for role in agents.offered_roles() if role != "*") or None
    if app.roles is None and app.knows_all_constraints:
        return replace(app, own_roles=own, roles=tuple(dict.fromkeys(("*", *(own or ())))), has_default_roles=True)
    foreign = set(app.roles or ()).difference(("*", *(own or ())))
    if (given or app.own_roles) and foreign:
        notes.append(f"It can accept only * and its own role, so Marathon may refuse {listed(sorted(foreign))}.")
        roles = tuple(role for role in app.roles or () if role not in foreign) or ("*", *(own or ()))
        app = replace(app, roles=roles, unchecked=app.unchecked | {reason.ROLE})
    return replace(app, own_roles=own)


def _with_home_region(app: MarathonApp, hosts: Sequence[Host], given: str | None) -> MarathonApp:
    """Set the master's region. If that is unknown, take the one in which the fewest instances fit."""
    regions = sorted({region for host in hosts if host.remote is None and (region := host.value_of("@region"))})
    if given or not regions:
        return replace(app, home=given)
    counts = {region: Matcher(hosts).place(replace(app, home=region)).total for region in regions}
    doubt = {reason.REMOTE_REGION} if len(set(counts.values())) > 1 else set()
    return replace(app, home=min(counts, key=counts.__getitem__), unchecked=app.unchecked | doubt)


def _final_request(
    request: PlacementRequest, live: PlacementRequest | None, agents: KnownAgents, settings: Settings
) -> PlacementRequest:
    """Apply the settings, and reduce `waiting` from all the instances wanted to those that need room."""
    app = _with_settings(request.app, settings)
    notes = request.notes
    if isinstance(app, MarathonApp):
        app = _with_roles(app, agents, settings.last("role"), notes)
        app = _with_home_region(app, agents.hosts(), settings.last("region"))
    running = (live and live.running) or 0
    if live and live.running is None and app.waiting > (live.app.waiting if live.is_waiting else 0):
        notes.append(_UNSEEN_INSTANCES)
    old = replace(live.app, roles=live.app.roles or app.roles) if live else app
    anew = replace(app, running=0, spread={}, estimated=frozenset(), restart=None)
    restarts = f"The change restarts its {counted(running, 'running instance')}, so all need room anew."
    is_revised = live and live.revision not in (None, request.revision)
    if live and live.tasks and (is_revised or _configuration(app) != _configuration(old)):
        hosts = (*live.tasks, *(old.restart.hosts if old.restart else ()))
        restart = Restart(hosts, app.waiting, old.amounts, old.ports, request.min_health, not app.is_from(1, 1))
        return replace(request, app=replace(anew, restart=restart), hosts=[], running=0, notes=[*notes, restarts])
    if live and running >= app.waiting > 0 and request.revision and not live.revision:
        app = replace(app, unchecked=app.unchecked | {reason.UPGRADE})
    if running and _asks_more(app, old):
        return replace(request, app=anew, hosts=[], running=0, notes=[*notes, restarts, _UNSEEN_TASKS])
    if live and (running or live.hosts):
        counted_by = {rule.field for rule in live.app.constraints if rule.counts_instances}
        new_fields = {rule.field for rule in app.constraints if rule.counts_instances} - counted_by
        estimated = live.app.estimated | (new_fields if live.running != 0 else set())
        app = replace(
            app,
            running=live.app.running,
            spread=live.app.spread,
            restart=live.app.restart,
            estimated=frozenset(estimated),
        )
    app = replace(app, waiting=max(app.waiting - running, 0))
    return replace(
        request, app=app, hosts=live.hosts if live else [], running=running, tasks=live.tasks if live else None
    )


def _configuration(app: App) -> object:
    """Return the parts of an app whose change restarts it."""
    amounts = {name: need for name, need in app.amounts.items() if need}
    return amounts, app.ports, app.dynamic_ports, set(app.constraints), app.roles


def _asks_more(new: App, old: App) -> bool:
    """Return whether a new instance might not fit where an old one runs."""

    def is_implied(rule: Constraint) -> bool:
        limits = (each for each in old.constraints if each.field == rule.field and each.is_limit)
        return rule in old.constraints or (rule.is_limit and any(each.number <= rule.number for each in limits))

    return not (
        all(need <= old.amounts.get(name, 0.0) for name, need in new.amounts.items())
        and set(new.ports) <= set(old.ports)
        and len(new.ports) + new.dynamic_ports <= len(old.ports) + old.dynamic_ports
        and set(new.roles or ()) >= set(old.roles or ())
        and all(map(is_implied, new.constraints))
    )

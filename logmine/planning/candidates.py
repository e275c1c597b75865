"""The apps that `fit` is asked about, from a definition, from the input or from the settings alone."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from logmine import reasons as reason
from logmine.errors import InputError, SettingError
from logmine.events import Definition
from logmine.placement import rules
from logmine.placement.model import App, Restart, Rule
from logmine.planning.settings import Settings
from logmine.schedulers import Scheduler
from logmine.support.filters import Filter
from logmine.support.text import counted, listed
from logmine.why.history import Case, Ledger, Moment
from logmine.why.marathon.case import app_of

_GPUS_RESTRICTED_FROM = (1, 8)
_ADD_TASKS = "Add Marathon's URL, or its reply to /v2/apps?embed=apps.tasks."
_UNSEEN_TASKS = f"The input does not show where they run, so the room that they would free is not counted. {_ADD_TASKS}"
_UNSEEN_INSTANCES = f"The input does not show how many instances run, so all are taken to need room. {_ADD_TASKS}"


def check_definitions(definitions: Sequence[Definition]) -> None:
    """What Marathon would refuse must not be said to fit."""
    by_name: dict[str | None, Definition] = {}
    for each in definitions:
        _check(each)
        if by_name.setdefault(each.app_id, each).id != each.id:
            raise InputError(f"{each.source.input}: {each.app_id} is defined twice, and differently")


def _check(definition: Definition) -> None:
    where = f"{definition.source.input}: {definition.app_id}"
    for name, value in {**definition.needs.amounts(), "instances": definition.instances}.items():
        if value < 0:
            raise InputError(f"{where}: {name} cannot be negative")
    for each in definition.constraints:
        if each.operator not in rules.OPERATORS:
            form = f"[FIELD, OPERATOR] or [FIELD, OPERATOR, VALUE]; the operators are {', '.join(rules.OPERATORS)}"
            raise InputError(f"{where}: the constraint {each} must be {form}")


def candidates(
    ledger: Ledger,
    traits: Scheduler,
    moment: Moment,
    definitions: Sequence[Definition],
    named: Filter,
    settings: Settings,
) -> Iterator[tuple[str | None, Case]]:
    live = ledger.cases(moment) if definitions or named.apps else {}
    if definitions:
        for each in (each for each in definitions if named.has_app(each.app_id)):
            app = replace(app_of(each.needs, each.constraints, each.policies), waiting=each.instances)
            if settings.release and settings.release < _GPUS_RESTRICTED_FROM and each.policies.gpu_policy is None:
                app = replace(app, gpu_restricted=False)
            case = Case(app, min_health=each.policies.min_health)
            yield each.app_id, _settled(case, live.get(each.app_id or ""), each.policies.role, ledger, traits, settings)
    elif named.apps:
        for app_id, case in ((app_id, case) for app_id, case in live.items() if named.has_app(app_id)):
            wanted = replace(case.app, waiting=case.app.waiting + (case.running or 0))
            yield app_id, _settled(replace(case, app=wanted, notes=[*case.notes]), case, None, ledger, traits, settings)
    else:
        restricted = settings.release is None or settings.release >= _GPUS_RESTRICTED_FROM
        app = App(amounts={"cpus": 1.0, "mem": 128.0}, dynamic_ports=1, gpu_restricted=restricted)
        yield None, _settled(Case(app if traits.has_offers else App(amounts={})), None, None, ledger, traits, settings)


def _with_settings(app: App, settings: Settings) -> App:
    if settings.ports is not None:
        fixed, dynamic = tuple(filter(None, settings.ports)), settings.ports.count(0)
        app = replace(app, ports=fixed, dynamic_ports=dynamic, unchecked=app.unchecked - {reason.PORTS})
    app = replace(
        app,
        amounts={**app.amounts, **settings.amounts},
        unchecked=app.unchecked.difference(map(reason.short_of, settings.amounts)),
        waiting=app.waiting if settings.instances is None else settings.instances,
        roles=settings.roles or app.roles,
        rules=tuple(dict.fromkeys((*(() if settings.clears_rules else app.rules), *settings.rules))),
        knows_all_rules=app.knows_all_rules or settings.clears_rules,
        release=settings.release or app.release,
    )
    for rule in app.rules if settings.release else ():
        if not app.is_from(*(first := rules.FIRST_RELEASE.get(rule.operator, (0,)))):
            raise SettingError(f"{rule.operator} needs Marathon {'.'.join(map(str, first))} or later")
    return app


def _settled(
    case: Case, live: Case | None, role: str | None, ledger: Ledger, traits: Scheduler, settings: Settings
) -> Case:
    """`case.app.waiting` comes as all the instances wanted, and goes as those that need room."""
    app, notes = _with_settings(case.app, settings), case.notes
    if app.roles is None and app.knows_all_rules:
        app = replace(app, roles=ledger.default_roles(role))
        if any(host.room.amounts.keys() - {"*"} for host in ledger.hosts()):
            notes.append(
                f"It names no roles, so it is taken to accept {listed(app.roles or ())}; --set roles= says otherwise."
            )
    if not traits.has_offers:
        app = _as_pod(app, ledger, settings, is_new=live is None)
    running = (live and live.running) or 0
    if live and live.running is None and traits.has_offers and app.waiting > live.is_waiting * live.app.waiting:
        notes.append(_UNSEEN_INSTANCES)
    old = replace(live.app, roles=live.app.roles or app.roles) if live else app
    anew = replace(app, running=0, spread={}, estimated=frozenset(), restart=None)
    restarts = f"The change restarts its {counted(running, 'running instance')}, so all need room anew."
    if live and live.tasks and _configuration(app) != _configuration(old):
        hosts = (*live.tasks, *(old.restart.hosts if old.restart else ()))
        restart = Restart(hosts, app.waiting, old.amounts, old.ports, case.min_health, not app.is_from(1, 1))
        return replace(case, app=replace(anew, restart=restart), hosts=[], running=0, notes=[*notes, restarts])
    if running and _asks_more(app, old):
        return replace(case, app=anew, hosts=[], running=0, notes=[*notes, restarts, _UNSEEN_TASKS])
    if live and (running or live.hosts):
        counted_by = {rule.field for rule in live.app.rules if rules.counts_instances(rule)}
        new_fields = {rule.field for rule in app.rules if rules.counts_instances(rule)} - counted_by
        estimated = live.app.estimated | (new_fields if live.running != 0 else set())
        app = replace(
            app,
            running=live.app.running,
            spread=live.app.spread,
            estimated=frozenset(estimated),
            restart=live.app.restart,
        )
    return replace(
        case,
        app=replace(app, waiting=max(app.waiting - running, 0)),
        hosts=live.hosts if live else [],
        running=running,
        tasks=live.tasks if live else None,
    )


def _configuration(app: App) -> object:
    return (
        {name: need for name, need in app.amounts.items() if need},
        app.ports,
        app.dynamic_ports,
        set(app.rules),
        app.roles,
    )


def _asks_more(new: App, old: App) -> bool:
    """Where an old instance runs, a new one might not."""

    def is_implied(rule: Rule) -> bool:
        limits = (each for each in old.rules if each.field == rule.field and rules.is_limit(each))
        return rule in old.rules or (
            rules.is_limit(rule) and any(rules.number_of(each) <= rules.number_of(rule) for each in limits)
        )

    return not (
        all(need <= old.amounts.get(name, 0.0) for name, need in new.amounts.items())
        and set(new.ports) <= set(old.ports)
        and len(new.ports) + new.dynamic_ports <= len(old.ports) + old.dynamic_ports
        and set(new.roles or ()) >= set(old.roles or ())
        and all(map(is_implied, new.rules))
    )


def _as_pod(app: App, ledger: Ledger, settings: Settings, is_new: bool) -> App:
    if is_new and any("pods" in host.room.amounts["*"] for host in ledger.hosts()):
        app = replace(app, amounts={**app.amounts, "pods": 1.0})
    app = replace(app, roles=("*",), dynamic_ports=0, gpu_restricted=False)
    if settings.queue is None:
        return replace(app, unchecked=app.unchecked | {reason.QUEUE_QUOTA, reason.USER_QUOTA}) if is_new else app
    queues = [each.queue or "" for each in ledger.queues()]
    if (quotas := ledger.quotas(settings.queue)) is None and queues:
        raise SettingError(f"--set queue={settings.queue}: there is no such queue; there are {listed(queues, 20)}")
    unchecked = {reason.USER_QUOTA} | ({reason.QUEUE_QUOTA} if quotas is None else set())
    return replace(app, quotas=quotas or (), unchecked=app.unchecked | unchecked)

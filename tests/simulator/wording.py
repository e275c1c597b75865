"""The parts of Marathon's messages, as each release words them."""

import json


def double(value):
    return f"{value / 1e7}E7" if value >= 1e7 else repr(float(value))


def _quoted(text):
    escaped = (
        chr(b) if 32 <= b < 127 else f"\\{b:03o}" for b in text.replace("\\", "\\\\").replace('"', '\\"').encode()
    )
    return f'"{"".join(escaped)}"'


def _lines(fields, indent=""):
    for name, value in fields:
        if isinstance(value, list):
            yield f"{indent}{name} {{"
            yield from _lines(value, indent + "  ")
            yield f"{indent}}}"
        else:
            yield f"{indent}{name}: {value}"


def dump(offer, agent_id, agent, one_line):
    def named(name, kind, value):
        return [("name", _quoted(name)), ("type", kind), (kind.lower(), value)]

    role = [("role", _quoted(agent.role))]
    ranges = [("range", [("begin", begin), ("end", end)]) for begin, end in agent.ports]
    fields = [
        ("id", [("value", _quoted(offer))]),
        ("framework_id", [("value", _quoted(offer.rpartition("-")[0] + "-0000"))]),
        ("slave_id", [("value", _quoted(agent_id))]),
        ("hostname", _quoted(agent.host)),
        *(("resources", named(n, "SCALAR", [("value", double(v))]) + role) for n, v in agent.scalars().items()),
        ("resources", named("ports", "RANGES", ranges) + role),
        *(("attributes", named(n, "TEXT", [("value", _quoted(v))])) for n, v in agent.attributes.items()),
    ]
    return " ".join(map(str.strip, _lines(fields))) if one_line else "".join(f"{line}\n" for line in _lines(fields))


def offer_json(offer, agent_id, agent):
    ports = {"name": "ports", "role": agent.role, "ranges": [{"begin": a, "end": b} for a, b in agent.ports]}
    return {
        "id": offer,
        "hostname": agent.host,
        "agentId": agent_id,
        "resources": [*({"name": n, "role": agent.role, "scalar": v} for n, v in agent.scalars().items()), ports],
        "attributes": [{"name": name, "text": text} for name, text in agent.attributes.items()],
    }


def compact(document):
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False)


def constraints(failed):
    def one(field, operator, value=None):
        return f"field: {_quoted(field)}\noperator: {operator}\n" + (
            "" if value is None else f"value: {_quoted(value)}\n"
        )

    return ", ".join(one(*each) for each in failed)


def selector(v, app):
    roles = "{" + ", ".join(app.roles) + "}"
    if v < (1, 2):
        return f"Considering unreserved resources with roles {roles}"
    return f"Considering resources with roles {roles} without resident reservation labels"


def _result(v, name, need, have):
    needed, offered = double(need), double(have)
    if v < (0, 16):
        name = name.removesuffix("s")
        if not need:
            return f"{name} SATISFIED (0.0 <= 0.0)"
        if not have:
            return f"{name} not in offer"
        return (
            f"{name} SATISFIED ({needed} <= {offered})"
            if need <= have
            else f"{name} NOT SATISFIED ({needed} > {offered})"
        )
    if name == "disk":
        name = "disk excluding volumes"
        if v >= (1, 4) and need <= have:
            return f"{name} for type root SATISFIED" + (f" ({needed})" if v >= (1, 6, 322) else "")
        if v >= (1, 4):
            disks = f"disk:root:{offered}" if have else ""
            return (
                f"{name} NOT SATISFIED ... could not satisfy request disk:root:{needed} with offered resources {disks}"
            )
    return (
        f"{name} SATISFIED ({needed} <= {needed})" if need <= have else f"{name} NOT SATISFIED ({needed} > {offered})"
    )


def scalar_line(v, offer, app, outcome):
    results = "Not all basic resources satisfied: " + ", ".join(
        _result(v, n, *pair) for n, pair in outcome.compared.items()
    )
    if v < (0, 13):
        return f"Offer [{offer}]. {results}"
    if v < (0, 16):
        return f"Offer ID: [{offer}]. Considered resources with roles: [{''.join(app.roles)}]. {results}"
    return f"Offer [{offer}]{' with role prod' if v >= (1, 9, 64) else ''}. {selector(v, app)}. {results}"


def constraints_line(v, offer, app, outcome):
    listed = f"onflicting constraints are: [{constraints(outcome.constraints)}]"
    if v < (0, 7, 1):
        return "Did not meet a constraint in an offer."
    if v < (0, 9, 2):
        return f"Offer did not satisfy constraints for app [{app.id}].\nC{listed}"
    role = " with role [prod]" if v >= (1, 9, 64) else ""
    return f"Offer [{offer}]{role}. Constraints for {_noun(v)} [{app.id}] not satisfied.\nThe c{listed}"


def _noun(v):
    return "app" if v < (1, 2) else "run spec"


def ports_line(v, offer, app, outcome):
    if v < (0, 9):
        mappings = ", ".join(f"PortMapping(80,{port},1000{n},tcp)" for n, port in enumerate(app.fixed_ports))
        return f"All assigned host ports must be present in the resource offer.\nAssigned: [{mappings}]"
    start = "" if v < (0, 9, 2) else f"Offer [{offer}]. " + ("" if v < (0, 16) else f"{selector(v, app)}. ")
    among = "" if v < (0, 9, 2) else f" (of {', '.join(map(str, app.fixed_ports))})"
    return (
        f"{start}Couldn't find host port {outcome.missing_port}{among} in any offered range for {_noun(v)} [{app.id}]"
    )


def closer(v, offer, app, offer_text):
    needs = f"(need cpus={double(app.cpus)}, mem={double(app.mem)}, disk={double(app.disk)}, "
    if v < (0, 9, 2):
        ports = ", ".join(map(str, app.fixed_ports or (10001,)))
        return f"No matching offer for {app.id} {needs}ports=List({ports})) : {offer_text}"
    if v >= (1, 3):
        some = ", ".join(f"Some({port})" for port in app.fixed_ports)
        needs += (
            f"gpus={int(app.gpus)}, ports=({f'[{some}] required + {len(app.fixed_ports)} dynamic' if some else ''})"
        )
    else:
        needs += f"ports=({f'{list(app.fixed_ports)} required' if app.fixed_ports else '1 dynamic'})"
    shown = f"\n{offer_text}" if v < (0, 13) else f" [{offer_text}]"
    return f"Offer [{offer}]. Insufficient resources for [{app.id}] {needs}, available in offer:{shown}"


def finished(v, offer, agent, ops, passes):
    role = "" if v < (0, 16) else f"({agent.role})"
    ports = f"ports{role} " + ",".join(f"{begin}->{end}" for begin, end in agent.ports)
    left = "; ".join((*(f"{name}{role} {double(value)}" for name, value in agent.scalars().items()), ports))
    start = f"Finished processing {offer}{'' if v < (1, 2) else f' from {agent.host}'}."
    matched = f"Matched {ops} {'tasks' if v < (0, 16) else 'ops'} after {passes} passes."
    return f"{start} {matched} " + (f"{left} left." if v < (1, 5) else f"First 10: {left}")

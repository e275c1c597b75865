"""A seeded Marathon, 0.7 to 1.11, that knows what really happened. It shares no code with logmine."""

from tests.simulator.cluster import Agent, App, check, random_cluster, settle
from tests.simulator.envelopes import ENVELOPES, render
from tests.simulator.marathon import Marathon

RELEASES = (
    *("0.7.0", "0.7.6", "0.8.1", "0.8.2", "0.9.1", "0.10.1", "0.11.1", "0.15.3", "1.1.7", "1.2.0", "1.3.14"),
    *("1.4.13", "1.5.15", "1.6.590", "1.7.236", "1.8.244", "1.9.109", "1.11.23"),
)
ERAS = ("0.8.2", "0.9.1", "0.10.1", "1.1.7", "1.6.590", "1.9.109")


def simulate(release, seed=1, rounds=3, agents=6, apps=5, **options):
    """A mixed cluster in which some apps are stuck and some get placed."""
    cluster, wanted = random_cluster(release, seed, agents, apps)
    marathon = Marathon(release, cluster, seed, **options)
    marathon.start()
    for app in wanted:
        marathon.deploy(app)
    marathon.run(rounds, churn=0.3)
    return marathon


__all__ = ["ENVELOPES", "ERAS", "RELEASES", "Agent", "App", "Marathon", "check", "render", "settle", "simulate"]

"""An app for workers in processes of their own. The environment shapes its guard."""

import os

from recloser import BreakerPolicy, Guard, Model


def make_guard(name, cooldown=60):
    routes = [Model("fake:a", price=(1, 1)), Model("fake:b", price=(1, 1))]
    return Guard(name, routes=routes, breaker=BreakerPolicy(cooldown=cooldown))


guard = make_guard(os.environ.get("GUARD", "outage"), float(os.environ.get("COOLDOWN", "60")))

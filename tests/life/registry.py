"""How a feature joins the lives. Each registered function takes the Life."""

STEPS = []  # of (function, weight, whether a life can take it now)
SETUPS = []
SETTLERS = []
CHECKS = []


def takes_loads(life):
    return not life.dimension.is_tracked


def takes_corrections(life):
    return life.dimension.has_history and takes_loads(life)


def step(weight, when=takes_loads):
    """Changes the dimension through life.run or life.load, and the model to match."""
    def register(function):
        STEPS.append((function, weight, when))
        return function
    return register


def setup(function):
    """Runs once, after the dimension is registered."""
    SETUPS.append(function)
    return function


def settler(function):
    """Runs after each step, before the comparison."""
    SETTLERS.append(function)
    return function


def check(function):
    """Runs after each comparison."""
    CHECKS.append(function)
    return function

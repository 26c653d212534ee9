pytest_plugins = [
    "tests.support.servers",
    "tests.support.sandbox",
    "tests.support.world",
    "tests.support.system",
]

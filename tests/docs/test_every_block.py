"""No fenced block is left without a test. This checks the list; the tests that it names do the running."""

from collections import Counter

from tests.docs import test_long_runs, test_settings
from tests.support.pages import EXAMPLE, PAGES, README, ROOT, blocks

# For a test that takes every block of the language from the page, however many there are.
EVERY = None

# By page and language: how many blocks are run, and where under tests/.
RUN = {
    **{(page, "toml"): (EVERY, "docs/test_settings.py") for page in test_settings.PAGES},
    **{(page, "sh"): (EVERY, "docs/test_long_runs.py") for page in test_long_runs.PAGES},
    (README, "python"): (1, "docs/test_integration.py"),
    (EXAMPLE, "sh"): (2, "docs/test_example_gateway.py"),
    ("accounts.md", "sh"): (EVERY, "docs/test_accounts_page.py"),
    ("accounts.md", "toml"): (1, "docs/test_accounts_page.py"),
    ("backlog.md", "csv"): (1, "docs/test_files.py"),
    ("backlog.md", "sh"): (1, "docs/test_files.py"),
    ("backlog.md", "toml"): (1, "docs/test_files.py"),
    ("client.md", "python"): (EVERY, "client/test_docs.py"),
    ("configuration.md", "sh"): (EVERY, "docs/test_settings.py"),
    ("deployment.md", "sh"): (EVERY, "docs/test_deployment.py docs/test_long_runs.py"),
    ("integration.md", "json"): (1, "docs/test_integration.py"),
    ("integration.md", "python"): (4, "docs/test_integration.py adoption/test_sharing.py"),
    ("integration.md", "sh"): (EVERY, "docs/test_integration.py docs/test_deployment.py"),
    ("monitoring.md", "yaml"): (1, "docs/test_settings.py"),
    ("operations.md", "sh"): (17, "docs/test_operations.py docs/test_deployment.py docs/test_settings.py"),
    ("providers/custom.md", "python"): (2, "providers/test_http_contract.py"),
    ("providers/custom.md", "toml"): (1, "providers/test_docs.py"),
    ("providers/dozn.md", "json"): (1, "providers/test_docs.py"),
    ("providers/dozn.md", "sh"): (1, "providers/test_try_command.py"),
    ("providers/http.md", "sh"): (1, "providers/test_docs.py"),
    ("providers/http.md", "toml"): (EVERY, "providers/test_http_contract.py"),
    ("providers/hyphen.md", "sh"): (1, "providers/test_try_command.py"),
    ("providers/paypal.md", "json"): (1, "providers/test_examples.py"),
    ("providers/paypal.md", "toml"): (1, "providers/test_examples.py"),
    ("providers/razorpay.md", "json"): (1, "providers/test_examples.py"),
    ("providers/steps.md", "toml"): (EVERY, "providers/test_http_steps.py"),
    ("providers/stripe.md", "json"): (1, "providers/test_docs.py"),
    ("reconciliation.md", "csv"): (1, "settlement/test_files.py"),
    ("reconciliation.md", "json"): (1, "settlement/test_files.py"),
    ("reconciliation.md", "sh"): (EVERY, "docs/test_files.py"),
    ("reconciliation.md", "toml"): (1, "settlement/test_files.py"),
    ("report-files.md", "csv"): (1, "settlement/test_returns.py"),
    ("report-files.md", "toml"): (1, "settlement/test_layouts.py"),
    ("sandbox.md", "python"): (EVERY, "docs/test_sandbox.py"),
    ("sandbox.md", "sh"): (2, "docs/test_sandbox.py"),
}


def test_every_block_but_the_diagrams_has_a_test():
    found = Counter(
        (page, language) for page in PAGES for language, _ in blocks(page) if language != "mermaid"
    )

    unlisted = {key: count for key, count in found.items() if RUN.get(key, [0])[0] not in (EVERY, count)}

    assert unlisted == {}, "Have a test run each of these blocks, and then say so in RUN."


def test_the_tests_that_are_named_exist():
    names = {name for _, tests in RUN.values() for name in tests.split()}

    assert [name for name in names if not (ROOT / "tests" / name).exists()] == []

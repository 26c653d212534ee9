"""The promises that the money rules rely on, as tests to run on any adapter.

Subclass AdapterContract in a pytest file under a name that starts with Test, and define `build`.
"""

from ..double import BlockingDouble, Double, drive, example_transaction
from .amounts import Amounts
from .outcomes import Outcomes

__all__ = ["AdapterContract", "BlockingDouble", "Double", "drive", "example_transaction"]


class AdapterContract(Outcomes, Amounts):
    pass

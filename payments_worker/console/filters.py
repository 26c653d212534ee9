"""The filters of the lists, and the position in them, as they stand in an address."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from ..domain.cases import CaseReason
from ..domain.model import State
from ..services.core import Core
from ..services.forms import Reason, Text
from ..services.operating.filters import read_filter
from ..store.search import Cursor, Filter

ROWS = 50

RowId = Annotated[int, Field(ge=0, lt=2**63)]


class Filters(BaseModel):
    q: Text | None = None
    provider: Text | None = None
    state: Literal["open"] | State | None = None
    merchant: Text | None = None
    since: Text | None = None
    until: Text | None = None
    queue: Text | None = None
    case: CaseReason | None = None
    kind: Text | None = None
    hold: Text | None = None

    def wanted(self, core: Core) -> Filter:
        fields = self.query()
        return read_filter(core, reference=fields.pop("q", None), **fields)

    def query(self) -> dict[str, str]:
        return self.model_dump(mode="json", exclude_none=True)


def _cursor(text: str) -> str:
    if Cursor.parse(text).reported_at.tzname() != "UTC":
        raise ValueError("is not a position in a list")
    return text


class TransactionPosition(BaseModel):
    after: Annotated[Reason, AfterValidator(_cursor)] | None = None

    @property
    def cursor(self) -> Cursor | None:
        return Cursor.parse(self.after) if self.after else None


class RowPosition(BaseModel):
    after: RowId = 0

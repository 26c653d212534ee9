"""Stops a report when a column that we do not read contradicts what we made of a row."""

import re
from collections.abc import Collection, Sequence

from ...domain.settlement.rows import Effect
from ...files import FileError
from ...files.model import composed, header_key
from .words import DEBIT, PAID, PENDING, keys_of

# Any cell that matches one of the patterns below has one of these in it, and most rows have none.
_STEMS = re.compile(
    "fail|declin|refus|reject|deni|unsucc|unpaid|unsettled|not |error|expired|abort|abgelehnt|fehlgeschlagen"
    "|rechazad|échou|refund|void|cancel|storn|erstatt|rembours|annul|reembols|return|revers|disput"
    "|charged? ?back|실패|거절|오류|불능|취소|환불|반환|반송|失敗|取消|返金"
)
_PENDING_STEMS = re.compile("|".join(PENDING))


def _plain(text: str) -> str:
    return composed(text.lower()).replace("_", " ")


def _words(anywhere: str, alone: str, unspaced: str) -> re.Pattern[str]:
    """Nouns count only as a whole cell: a "return ticket" is a product, and "취소불가" its terms."""
    return re.compile(
        rf"(?<!not )(?<!non )\b(?:{anywhere})\b"
        rf"|^(?:(?:partial|full|card|payment|sale) )?(?:{alone})(?: \w+ed)?$"
        rf"|(?<!미)(?:{unspaced})(?! ?(?:불가|가능|없음|규정))"
    )


_FAILED = _words(
    "failed|failure|declined|refused|rejected|denied|unsuccessful|unpaid|unsettled|expired|aborted"
    "|not (?:paid|settled|approved|captured|authori[sz]ed)"
    "|abgelehnt|fehlgeschlagen|rechazad[oa]|refusée?|échouée?",
    "fail|decline|reject|error",
    "실패|거절|오류|불능|失敗",
)
_GIVEN_BACK = _words(
    "refunded|voided|cancell?ed|storniert|erstattet|remboursée?|annulée?|reembolsad[oa]|cancelad[oa]",
    "refund|void|cancel|cancell?ation|storno",
    "취소|환불|取消|返金",
)
_TAKEN_BACK = _words("returned|reversed|reversal|charged? ?back|disputed", "return|dispute", "반환|반송")

# Headings, without their case and spacing.
_OF_STATUS = re.compile("status|state$|result|outcome|re?sp(onse)?code|상태|결과|응답코드")
_OF_FAILURE = re.compile("fail|declin|refus|reject|error|실패|거절|오류")
_OF_RETURN = re.compile("refund|void|cancel|return|revers|chargeback|disput|취소|환불|반환")
_OF_TERMS = re.compile("able|polic|url|until|deadline|allow|returning|returncode|가능|기한|규정")
_OF_SUCCESS = re.compile(
    "(is)?(success(ful)?|succeeded|paid|approved|settled|captured)|(성공|승인|결제)(여부)?"
)
_OF_DIRECTION = re.compile("debit.*credit|credit.*debit|drcr|crdr|^dc$|^cd$|cdtdbt|sollhaben|afbij|입출")
_NO = keys_of("n no false f 아니오 아니요")
_NOTHING = _NO | keys_of("none null nil na normal 정상 없음 해당없음")
_ZERO_OR_DENIED = re.compile(r"\D{0,3}0+\D{0,3}|not?\D*|미\D*|")

_MAP_IT = "name that column under `columns`, or under `ignore_columns` if it says nothing of the outcome"


class UnreadColumns:
    def __init__(self, names: Sequence[str], ignored: Collection[str], *, lacks_status: bool) -> None:
        """With `lacks_status`, the report has no status column that we know, and every row passes as paid."""
        self.names, self._lacks_status = names, lacks_status
        ignored = set(map(header_key, ignored))
        self._watched = [(at, key) for at, key in enumerate(map(header_key, names)) if key not in ignored]
        telling = (_OF_FAILURE, _OF_RETURN, _OF_SUCCESS, _OF_DIRECTION)
        self._telling = [
            (at, key)
            for at, key in self._watched
            if any(each.search(key) for each in telling) and not _OF_TERMS.search(key)
        ]
        if lacks_status and (found := [at for at, key in self._watched if _OF_STATUS.search(key)]):
            raise FileError(f"looks like the status, but is not read; {_MAP_IT}", value=names[found[0]])

    def check(
        self, cells: Sequence[str], line: int, effect: Effect, net_minor: int, *, is_whole: bool
    ) -> None:
        """`is_whole` says that the row itself shows nothing gone back."""
        if effect in (Effect.FAILED, Effect.TAKEN_BACK, Effect.REFUND_RETURNED):
            return
        stands = effect is Effect.SUCCESS and is_whole
        comes_in = stands and net_minor >= 0
        text = _plain(" ".join(cells))
        if _STEMS.search(text) or (self._lacks_status and _PENDING_STEMS.search(text)):
            for at, _ in self._watched:
                if self._says_otherwise(cells[at], stands, comes_in):
                    raise self._stop(cells, at, line)
        for at, key in self._telling:
            if _flags_otherwise(key, header_key(cells[at]), comes_in):
                raise self._stop(cells, at, line)

    def _says_otherwise(self, cell: str, stands: bool, comes_in: bool) -> bool:
        if self._lacks_status and header_key(cell) in PENDING:
            return True
        if "://" in cell or not _STEMS.search(_plain(cell)):
            return False
        text = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", composed(cell)).lower()))
        return bool(
            _FAILED.search(text)
            or (stands and _TAKEN_BACK.search(text))
            or (comes_in and _GIVEN_BACK.search(text))
        )

    def _stop(self, cells: Sequence[str], at: int, line: int) -> FileError:
        problem = (
            f"under {self.names[at][:60]!r}, which is not read, may change what the row means; {_MAP_IT}"
        )
        return FileError(problem, line, cells[at].strip())


def _flags_otherwise(heading: str, cell: str, comes_in: bool) -> bool:
    """Where the heading holds the word, and the cell only a yes, a code, a date or an amount."""
    if _OF_SUCCESS.fullmatch(heading):
        return cell in _NO or cell == "0"
    if _OF_DIRECTION.search(heading):
        return comes_in and cell in DEBIT
    if cell in _NOTHING or _ZERO_OR_DENIED.fullmatch(cell):
        return False
    if _OF_RETURN.search(heading):
        return comes_in
    return cell not in PAID and bool(_OF_FAILURE.search(heading))

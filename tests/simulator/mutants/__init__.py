"""Each money rule's clauses, and the edit that takes each away. mutations.py tries them."""

from . import books, finding_out, guards, moving_money, proof

MUTANTS = [*finding_out.MUTANTS, *moving_money.MUTANTS, *guards.MUTANTS, *books.MUTANTS, *proof.MUTANTS]

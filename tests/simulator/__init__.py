"""The real services and SQL on simulated time, under faults drawn from a seed, judged by the ledgers.

Locks and the providers' requests for quiet expire on Redis's own clock, so stand-ins keep them here.
"""

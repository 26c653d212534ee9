"""All our SQL. PostgreSQL is the only memory and the only clock."""

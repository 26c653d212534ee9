from .cli import main

main(prog_name="payments-worker")

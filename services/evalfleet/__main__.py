from evalfleet.cli import main

main(prog_name="evalfleet")

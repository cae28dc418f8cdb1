from jointrank.service.cli import main

main(prog_name="jointrank")

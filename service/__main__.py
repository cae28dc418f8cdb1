from jointrank.service.launch import run

run()

from simtune.cli.main import main

main()

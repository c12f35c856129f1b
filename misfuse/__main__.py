from misfuse.cli.main import main

main()

from envlab.cli.app import main

main()

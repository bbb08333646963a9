from doxa.cli.app import main

main()

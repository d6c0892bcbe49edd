from blockwave.cli._main import main

main()

from blockwave.cli import main

main()

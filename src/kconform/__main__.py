from kconform.cli import main

main()
